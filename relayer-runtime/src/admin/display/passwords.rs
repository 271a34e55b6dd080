const MASK: &str = "***";

/// Replaces the password of each URL in `text`, and each value after `password=`, with `***`.
pub fn mask_passwords(text: &str) -> String {
    // Some JSON writers escape their slashes.
    let text = ["://", r":\/\/"].iter().fold(text.to_owned(), |text, slashes| {
        mask_after(&text, &[slashes], |before, rest, _| url_password(before, rest.split(slashes).next()?))
    });
    mask_after(&text, &["password", "passwd", "pwd"], |_, rest, masked| parameter_value(rest, masked))
}

/// Masks what `secret` finds after each marker. It gets the text before and after, and how much of
/// the latter is masked already: a password can hold a marker, or run into the next one.
fn mask_after(text: &str, markers: &[&str], secret: impl Fn(&str, &str, usize) -> Option<(usize, usize)>) -> String {
    let lower = text.to_ascii_lowercase();
    let mut found: Vec<_> = markers.iter().flat_map(|marker| lower.match_indices(marker)).collect();
    found.sort();
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0_usize);
    for (at, marker) in found {
        let start = at + marker.len();
        let secret = secret(&lower[..at], &text[start..], copied.saturating_sub(start));
        let Some((from, to)) = secret.filter(|(from, to)| from < to) else { continue };
        if start + from > copied {
            masked.extend([&text[copied..start + from], MASK]);
        }
        copied = copied.max(start + to);
    }
    masked + &text[copied..]
}

/// People leave `@`, `/` and `#` unescaped in passwords, so one runs up to the last `@`.
fn url_password(before: &str, rest: &str) -> Option<(usize, usize)> {
    let url = &rest[..rest.find(ends_word).unwrap_or(rest.len())];
    let (user, after_user) = url.split_once(':')?;
    let password = &after_user[..after_user.rfind('@')?];
    let after_digits = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_web = before.ends_with("http") || before.ends_with("https");
    let is_port = is_web && after_digits.len() < password.len() && after_digits.starts_with(['/', '?']);
    (!user.contains(['/', '[']) && !is_port).then_some((user.len() + 1, user.len() + 1 + password.len()))
}

/// A quoted value runs to its closing quote, which inside JSON has a backslash before it.
fn parameter_value(rest: &str, masked: usize) -> Option<(usize, usize)> {
    let value = rest.trim_start_matches(' ').strip_prefix('=')?.trim_start_matches(' ');
    let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| value.starts_with(quote));
    let inside = &value[quote.map_or(0, str::len)..];
    let from = rest.len() - inside.len();
    if quote.is_none() && from < masked {
        return None;
    }
    let end = quote.map_or_else(|| inside.find(|c| ends_word(c) || c == '&'), |quote| inside.find(quote));
    Some((from, from + end.unwrap_or(inside.len())))
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || c == '"'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_however_they_are_written() {
        for (text, masked) in [
            ("no route to postgres://app:hunter2@db:5432/x now", "no route to postgres://app:***@db:5432/x now"),
            ("redis://:p@s/s#w:d@cache", "redis://:***@cache"),
            ("nats://a:one@x,nats://b:two@y", "nats://a:***@x,nats://b:***@y"),
            ("postgres://db/x?user=app&Password=hunter2&ssl=1", "postgres://db/x?user=app&Password=***&ssl=1"),
            (r#"{"url":"amqp:\/\/app:é1@mq","to":"a@b"}"#, r#"{"url":"amqp:\/\/app:***@mq","to":"a@b"}"#),
            ("postgres://app:7/xYz@db", "postgres://app:***@db"),
            ("host=db password = 'a b' user=x", "host=db password = '***' user=x"),
            (r#"{"dsn":"pwd=\"a b\"","to":"password="x""}"#, r#"{"dsn":"pwd=\"***\"","to":"password="***""}"#),
            ("password=Password123! pwd='my pwd=x'", "password=*** pwd='***'"),
            (r#"Password=a;SslPwd="hunter2""#, r#"Password=***"***""#),
            ("password=a,sslpassword='my secret' pwd=a;pwd = b", "password=***' pwd=*** = ***"),
            ("https://me:1234@host", "https://me:***@host"),
        ] {
            assert_eq!(mask_passwords(text), masked);
        }
    }

    #[test]
    fn urls_without_a_password_are_left_alone() {
        for text in
            ["http://api:8080/users/a@b.example", "https://x/a:b@c", "ssh://git@host", "http://[::1]/a@b", "://"]
        {
            assert_eq!(mask_passwords(text), text);
        }
    }
}
