//! What can be tested on tokens alone. `ui-tests` has the messages and the compiled code.

use std::time::Duration;

use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{LitStr, parse_quote};

use crate::{consumer, context, message, values};

fn handler() -> TokenStream {
    quote! {
        async fn bill(order: OrderPlaced, tx: &mut Tx<OrdersDb>) -> anyhow::Result<()> { Ok(()) }
    }
}

fn compact(tokens: &TokenStream) -> String {
    tokens.to_string().split_whitespace().collect()
}

fn literal(text: &str) -> LitStr {
    LitStr::new(text, Span::call_site())
}

#[test]
fn the_expansion_in_the_manual_is_the_real_one() {
    let manual = std::fs::read_to_string("../docs/attribute.md").unwrap();
    let after = |marker: &str, end: &str| -> TokenStream {
        let (_, rest) = manual.split_once(marker).expect(marker);
        rest.split_once(end).expect(end).0.parse().unwrap()
    };
    let function: syn::ItemFn = syn::parse2(after("// You write:", "```")).unwrap();
    let options = function.attrs[0].meta.require_list().unwrap().tokens.clone();
    let function = syn::ItemFn { attrs: Vec::new(), ..function };
    let real = consumer::attribute(options, function.into_token_stream());
    assert_eq!(compact(&after("// The compiler sees:", "```")), compact(&real));
}

#[test]
fn with_the_crate_option_nothing_names_the_runtime_by_its_own_name() {
    let options = quote! {
        name = "a", context = Db, inbox(schema = "s"), retry(attempts = 2), ordered, timeout = "1s", crate = renamed
    };
    let expansions = [
        consumer::attribute(options, handler()),
        consumer::attribute(quote!(misspelt, crate = renamed), handler()),
        message::derive(&parse_quote!(
            #[message(name = "a", crate = renamed)]
            struct A(#[message(key)] u8);
        )),
        context::derive(&parse_quote!(
            #[context(outbox, crate = renamed)]
            struct Db;
        )),
    ];
    for expansion in expansions.iter().map(compact) {
        assert!(expansion.contains("renamed::") && !expansion.contains("relayer_runtime"), "{expansion}");
    }
}

#[test]
fn a_duration_means_the_same_however_it_is_spelled() {
    for spelling in ["90s", "90 s", " 90S ", "90 seconds", "1m30s", "1M 30S", "1 Minute 30 secs", "1.5m", "90000ms"] {
        assert_eq!(values::duration(&literal(spelling)).ok(), Some(Duration::from_secs(90)), "{spelling}");
    }
    for bad in ["", "90", "s", "-1s", "0", "0ms", "366d", "18446744073709551615s 1000ms"] {
        assert!(values::duration(&literal(bad)).is_err(), "{bad}");
    }
}

#[test]
fn a_name_is_at_most_200_bytes_of_words_with_single_dots_between() {
    for good in ["a", "Orders.v2.billing-eu_west", &"a".repeat(200)] {
        assert!(values::name(&literal(good)).is_ok(), "{good}");
    }
    for bad in ["", ".", ".a", "a.", "a..b", "a b", " a", "a*", "a>", "é", "a\0", &"a".repeat(201)] {
        assert!(values::name(&literal(bad)).is_err(), "{bad}");
    }
}

const WORDS: &str = r#"name context inbox schema prefix middleware retry attempts quick delay max_delay timeout
    concurrency ordered past_dead_letters identity source sends crate pooled batch alias codec key outbox
    r#type self Self fn _ é A a::b Vec<A> 'a = = = = , , , , :: < > -> | & - . # ! ; : "" "a" "a..b" "1s" "0s" "\0"
    "é" b"a" c"a" r"a" "a"suffix 'a' 0 1 16u8 0xff 1.5 99999999999999999999999 true"#;

fn soup(random: &mut fastrand::Rng, words: &[&str], depth: u32) -> TokenStream {
    let piece = |random: &mut fastrand::Rng| -> TokenStream {
        let word: TokenStream = words[random.usize(..words.len())].parse().unwrap();
        match random.u8(..8) {
            0 if depth > 0 => {
                let delimiters = [Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace, Delimiter::None];
                Group::new(delimiters[random.usize(..4)], soup(random, words, depth - 1)).into_token_stream()
            }
            1 if depth > 0 => {
                let inner = soup(random, words, depth - 1);
                quote!(#word(#inner),)
            }
            2 | 3 => {
                let value: TokenStream = words[random.usize(..words.len())].parse().unwrap();
                quote!(#word = #value,)
            }
            _ => word,
        }
    };
    (0..random.usize(..6)).map(|_| piece(random)).collect()
}

#[test]
fn no_options_panic_a_macro_or_lose_the_function() {
    let words: Vec<_> = WORDS.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(2);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..2_000 {
        let options = soup(&mut random, &words, 3);
        for options in [options.clone(), quote!(name = "a", context = Db, #options)] {
            let expansion = consumer::attribute(options.clone(), handler());
            let text = compact(&expansion);
            assert!(text.contains(&compact(&handler())) && text.contains("structbill"), "{options}");
            *if text.contains("compile_error") { &mut refused } else { &mut accepted } += 1;
            syn::parse2::<syn::File>(expansion).unwrap_or_else(|error| panic!("{options}: {error}"));
        }
        let item = parse_quote!(
            #[message(#options)]
            #[context(#options)]
            struct A(#[message(#options)] u8);
        );
        assert!(compact(&message::derive(&item)).contains("MessageforA"), "{options}");
        assert!(compact(&context::derive(&item)).contains("DbContextforA"), "{options}");
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}

#[test]
fn no_text_panics_the_reading_of_a_duration() {
    let parts =
        ["0", "1", "999999999", "1000000000", "18446744073709551615", ".", " ", "ns", "ms", "s", "h", "y", "µs", "İ"];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..50_000 {
        let text: String = (0..random.usize(..8)).map(|_| parts[random.usize(..parts.len())]).collect();
        assert!(!values::duration(&literal(&text)).is_ok_and(|duration| duration.is_zero()), "{text}");
    }
}
