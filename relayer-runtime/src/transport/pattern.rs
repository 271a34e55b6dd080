//! Wildcards in subjects and routing keys.

/// Whether the dotted `name` fits `pattern`, where `*` is one word and `many` is any number.
pub(super) fn matches(pattern: &str, name: &str, many: &str) -> bool {
    let words: Vec<&str> = name.split('.').collect();
    // For each count of words, whether the pattern so far fits exactly that many.
    let mut fits = vec![false; words.len() + 1];
    fits[0] = true;
    for part in pattern.split('.') {
        if part == many {
            (1..fits.len()).for_each(|count| fits[count] |= fits[count - 1]);
        } else {
            for (before, word) in words.iter().enumerate().rev() {
                fits[before + 1] = fits[before] && (part == "*" || part == *word);
            }
            fits[0] = false;
        }
    }
    fits[words.len()]
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_is_one_word_and_a_hash_any_number() {
        for pattern in ["a.b.c", "*.b.*", "#", "a.#", "#.c", "a.#.b.#.c"] {
            assert!(matches(pattern, "a.b.c", "#"), "{pattern}");
        }
        for pattern in ["a.b", "a.*", "a.b.c.*", "#.b", "A.b.c", ""] {
            assert!(!matches(pattern, "a.b.c", "#"), "{pattern}");
        }
    }
}
