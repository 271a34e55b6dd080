//! The grammar that all attributes share: `flag`, `key = value` and `key(…)`, with commas between.

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Meta, Path, Result, Token};

use crate::errors::Errors;

/// The options of one attribute, or of one option's parentheses.
pub(crate) struct Grammar {
    /// What takes the options, as a message names it.
    pub(crate) owner: &'static str,
    /// Each option with an example of its use.
    pub(crate) known: &'static [(&'static str, &'static str)],
    pub(crate) repeatable: &'static [&'static str],
    /// Options that people expect, each with why it does not exist.
    pub(crate) refused: &'static [(&'static str, &'static str)],
    /// Options whose repetition deserves more than "remove one".
    pub(crate) only_once: &'static [(&'static str, &'static str)],
}

/// One known option, whose value has not been read yet.
pub(crate) struct Entry {
    pub(crate) key: Ident,
    pub(crate) name: &'static str,
    example: &'static str,
    rest: Vec<TokenTree>,
}

#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) list: Vec<Entry>,
    /// Words that were written or meant. Calling one of them missing would be a second message.
    attempted: Vec<String>,
    /// Something had no name, and could have been meant as any option.
    nameless: bool,
}

impl Grammar {
    pub(crate) const fn new(owner: &'static str, known: &'static [(&'static str, &'static str)]) -> Self {
        Self { owner, known, repeatable: &[], refused: &[], only_once: &[] }
    }

    pub(crate) fn parse(&self, tokens: TokenStream, errors: &mut Errors) -> Entries {
        let mut entries = Entries::default();
        for tokens in split(tokens) {
            self.add(&tokens, &mut entries, errors);
        }
        entries
    }

    /// Reads every `#[helper(…)]` among `attributes` as one list.
    pub(crate) fn parse_helpers(&self, helper: &str, attributes: &[Attribute], errors: &mut Errors) -> Entries {
        let mut entries = Entries::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(helper)) {
            if let Meta::List(list) = &attribute.meta {
                split(list.tokens.clone()).iter().for_each(|tokens| self.add(tokens, &mut entries, errors));
            } else {
                errors.add(&attribute.meta, format!("write `#[{helper}({})]`", self.known[0].1));
                entries.nameless = true;
            }
        }
        entries
    }

    fn add(&self, tokens: &[TokenTree], entries: &mut Entries, errors: &mut Errors) {
        let [TokenTree::Ident(key), rest @ ..] = tokens else {
            entries.nameless = true;
            return errors.add(quote!(#(#tokens)*), format!("expected an option, such as `{}`", self.known[0].1));
        };
        let words = tokens.iter().filter(|token| matches!(token, TokenTree::Ident(_)));
        entries.attempted.extend(words.map(ToString::to_string));

        let written = key.to_string();
        let find = |table: &[(&'static str, &'static str)]| table.iter().copied().find(|(name, _)| *name == written);
        if let Some((name, example)) = find(self.known) {
            if entries.get(name).is_none() || self.repeatable.contains(&name) {
                entries.list.push(Entry { key: key.clone(), name, example, rest: rest.to_vec() });
            } else {
                let advice = find(self.only_once).map_or("keep one", |(_, advice)| advice);
                errors.add(key, format!("`{name}` is given twice: {advice}"));
            }
        } else if let Some((_, reason)) = find(self.refused) {
            errors.add(key, reason);
        } else if let Some(nearest) = self.nearest(&written) {
            entries.attempted.push(nearest.to_owned());
            errors.add(key, format!("unknown option `{written}`: did you mean `{nearest}`?"));
        } else {
            let names: Vec<_> = self.known.iter().map(|(name, _)| format!("`{name}`")).collect();
            errors.add(key, format!("unknown option `{written}`: {} takes {}", self.owner, names.join(", ")));
        }
    }

    fn nearest(&self, written: &str) -> Option<&'static str> {
        let written = written.to_lowercase();
        let scored = self.known.iter().map(|(name, _)| (strsim::jaro_winkler(&written, name), *name));
        scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
    }
}

/// Splits at commas before any value is parsed, so that a bad value hides no later mistake.
fn split(tokens: TokenStream) -> Vec<Vec<TokenTree>> {
    let (mut pieces, mut piece) = (Vec::new(), Vec::new());
    let mut open_angles = 0_usize;
    for token in tokens {
        let ends_arrow = matches!(piece.last(), Some(TokenTree::Punct(last)) if last.as_char() == '-' && last.spacing() == Spacing::Joint);
        match &token {
            TokenTree::Punct(punct) if punct.as_char() == ',' && open_angles == 0 => {
                pieces.push(std::mem::take(&mut piece));
                continue;
            }
            // `macro_rules!` passes a `$option:meta` as one invisible group.
            TokenTree::Group(group) if group.delimiter() == Delimiter::None && piece.is_empty() => {
                piece.extend(group.stream());
                continue;
            }
            TokenTree::Punct(punct) if punct.as_char() == '<' => open_angles += 1,
            TokenTree::Punct(punct) if punct.as_char() == '>' && !ends_arrow => {
                open_angles = open_angles.saturating_sub(1);
            }
            _ => {}
        }
        piece.push(token);
    }
    pieces.push(piece);
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

impl Entries {
    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.list.iter().find(|entry| entry.name == name)
    }

    /// Reads an option, if it was given.
    pub(crate) fn read<T>(&self, name: &str, errors: &mut Errors, read: impl Fn(&Entry) -> Result<T>) -> Option<T> {
        errors.keep(read(self.get(name)?))
    }

    /// Whether nothing was even an attempt at this option.
    pub(crate) fn lacks(&self, name: &str) -> bool {
        !self.nameless && !self.attempted.iter().any(|word| word == name)
    }

    /// The path of the runtime crate.
    pub(crate) fn runtime(&self, errors: &mut Errors) -> TokenStream {
        let path = self.read("crate", errors, |entry| entry.value_with(Path::parse_mod_style));
        path.map_or_else(|| quote!(::relayer_runtime), Path::into_token_stream)
    }
}

impl Entry {
    pub(crate) fn is_bare(&self) -> bool {
        self.rest.is_empty()
    }

    /// Reads `key`.
    pub(crate) fn flag(&self) -> Result<()> {
        if self.is_bare() { Ok(()) } else { Err(self.malformed()) }
    }

    /// Reads `key = value`.
    pub(crate) fn value<T: Parse>(&self) -> Result<T> {
        self.value_with(T::parse)
    }

    fn value_with<T>(&self, parse: fn(ParseStream<'_>) -> Result<T>) -> Result<T> {
        let parser = |input: ParseStream<'_>| {
            input.parse::<Token![=]>()?;
            Ok((parse(input)?, input.parse::<TokenStream>()?))
        };
        let (value, after) = parser.parse2(self.rest.iter().cloned().collect()).map_err(|_| self.malformed())?;
        match after.into_iter().next() {
            None => Ok(value),
            Some(TokenTree::Ident(next)) => Err(missing_comma(&next)),
            Some(_) => Err(self.malformed()),
        }
    }

    /// What is between the parentheses of `key(…)`.
    pub(crate) fn inner(&self) -> Result<TokenStream> {
        match &self.rest[..] {
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::Parenthesis => Ok(group.stream()),
            [TokenTree::Group(_), TokenTree::Ident(next), ..] => Err(missing_comma(next)),
            _ => Err(self.malformed()),
        }
    }

    /// Reads `key(a, b)`.
    pub(crate) fn list<T: Parse>(&self) -> Result<Vec<T>> {
        let items = Punctuated::<T, Token![,]>::parse_terminated.parse2(self.inner()?);
        Ok(items.map_err(|_| self.malformed())?.into_iter().collect())
    }

    fn malformed(&self) -> Error {
        let Self { key, name, example, rest } = self;
        match &rest[..] {
            [TokenTree::Ident(next), ..] if example.starts_with(&format!("{name}`")) || example == name => {
                missing_comma(next)
            }
            _ => Error::new_spanned(quote!(#key #(#rest)*), format!("`{name}` is written like this: `{example}`")),
        }
    }
}

fn missing_comma(next: &Ident) -> Error {
    Error::new(next.span(), format!("add a comma before `{next}`"))
}
