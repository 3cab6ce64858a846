//! What a query asks for, and whether a text has it.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;

use super::readable::add_without_colours;
use super::words::Words;

/// About how much a snippet shows, and how much of that comes before the first match.
const SNIPPET_CHARS: usize = 160;
const LEAD_CHARS: usize = 40;
/// How many matches are considered as the start of a snippet.
const STARTS: usize = 64;

/// The part of a text that matches best, on one line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Snippet {
    /// Plain text, with an ellipsis where it is cut.
    #[serde(rename = "snippet")]
    pub text: String,
    /// Where the matches are in it, in bytes.
    pub highlights: Vec<Range<usize>>,
}

/// Runs of words, all of which must occur. What stands in quotes is one, as is whatever has no space in it.
pub struct Phrases(Vec<Phrase>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Phrase {
    pub words: Vec<String>,
    /// Whether it ended with `*`, so that its last word need only begin one.
    is_prefix: bool,
}

impl Phrase {
    pub fn whole_words_and_prefix(&self) -> (&[String], Option<&str>) {
        match self.words.split_last().filter(|_| self.is_prefix) {
            Some((prefix, whole)) => (whole, Some(prefix)),
            None => (&self.words, None),
        }
    }

    /// Whether it stands in `text` from the word at `start` on.
    fn is_at(&self, text: &Words, start: usize) -> bool {
        let last = self.words.len() - 1;
        let fits = |(offset, word): (usize, &String)| {
            let is_prefix = self.is_prefix && offset == last;
            text.forms(start + offset)
                .any(|form| if is_prefix { form.starts_with(word) } else { form == word })
        };
        start + last < text.len() && self.words.iter().enumerate().all(fits)
    }
}

impl Phrases {
    pub fn parse(pasted: &str) -> Self {
        let mut query = String::new();
        add_without_colours(&mut query, pasted);
        let (mut words, mut phrases, mut seen) = (Words::default(), Vec::new(), HashSet::new());
        let pieces: Vec<_> = query.split(['"', '“', '”', '„', '「', '」']).collect();
        for (index, piece) in pieces.iter().enumerate() {
            let is_quoted = index % 2 == 1 && index + 1 < pieces.len();
            for text in piece.split(|c: char| !is_quoted && (c.is_whitespace() || "、，。".contains(c))) {
                let words = words.split(text).iter().map(String::from).collect();
                let phrase = Phrase { words, is_prefix: text.trim_end().ends_with('*') };
                if !phrase.words.is_empty() && seen.insert(phrase.clone()) {
                    phrases.push(phrase);
                }
            }
        }
        Self(phrases)
    }

    pub fn all(&self) -> &[Phrase] {
        &self.0
    }

    /// `None` unless `text` has every phrase.
    pub fn find_in(&self, text: &str) -> Option<Snippet> {
        let mut words = Words::default();
        words.split(text);
        // A query may be as long as a text, so each phrase is tried only where its first letter is.
        let mut starts = std::collections::HashMap::<_, Vec<_>>::new();
        for at in 0..words.len() {
            words.forms(at).for_each(|form| starts.entry(form.chars().next()).or_default().push(at));
        }
        let mut matches = Vec::new();
        for (index, phrase) in self.0.iter().enumerate() {
            let before = matches.len();
            let found =
                starts.get(&phrase.words[0].chars().next())?.iter().filter(|&&at| phrase.is_at(&words, at));
            matches.extend(
                found.map(|&at| (index, words.place(at).start..words.place(at + phrase.words.len() - 1).end)),
            );
            if matches.len() == before {
                return None;
            }
        }
        matches.sort_by_key(|(_, place)| place.start);
        snippet(text, &matches)
    }
}

/// Which phrase, and where.
type Match = (usize, Range<usize>);

fn distinct(matches: &[Match]) -> usize {
    matches.iter().map(|(phrase, _)| phrase).collect::<HashSet<_>>().len()
}

fn snippet(text: &str, matches: &[Match]) -> Option<Snippet> {
    let window = |first: usize| {
        let at = matches[first].1.start;
        let start = text[..at].char_indices().rev().nth(LEAD_CHARS).map_or(0, |(start, _)| start);
        let end =
            text[start..].char_indices().nth(SNIPPET_CHARS).map_or(text.len(), |(length, _)| start + length);
        // Whole words, where there are spaces.
        let start = text[start..at].find(' ').filter(|_| start > 0).map_or(start, |space| start + space + 1);
        let first_end = matches[first].1.end.min(end);
        let end = text[first_end..end]
            .rfind(' ')
            .filter(|_| end < text.len())
            .map_or(end, |space| first_end + space);
        let shown = matches.partition_point(|(_, place)| place.start < start)
            ..matches.partition_point(|(_, place)| place.start < end);
        (start..end, &matches[shown])
    };
    let (Range { start, end }, shown) =
        (0..matches.len().min(STARTS)).rev().map(window).max_by_key(|(_, shown)| distinct(shown))?;
    let (mut snippet, mut done) = (Snippet::default(), start);
    snippet.push(if start > 0 { "…" } else { "" });
    for (_, place) in shown {
        let (from, to) = (place.start.max(done), place.end.min(end));
        if from < to {
            snippet.push(&text[done..from]);
            let begins = snippet.text.len();
            snippet.push(&text[from..to]);
            snippet.highlights.push(begins..snippet.text.len());
            done = to;
        }
    }
    snippet.push(text[done..end].trim_end());
    snippet.push(if end < text.len() { "…" } else { "" });
    Some(snippet)
}

impl Snippet {
    fn push(&mut self, text: &str) {
        for c in text.chars() {
            let is_space = c.is_whitespace() || c.is_control();
            if !is_space || !(self.text.is_empty() || self.text.ends_with(' ')) {
                self.text.push(if is_space { ' ' } else { c });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(query: &str, text: &str) -> Option<String> {
        let Snippet { mut text, highlights } = Phrases::parse(query).find_in(text)?;
        for Range { start, end } in highlights.into_iter().rev() {
            text.insert(end, ']');
            text.insert(start, '[');
        }
        Some(text)
    }

    #[test]
    fn every_phrase_must_occur_and_in_order() {
        assert_eq!(
            marked(r#"LYON "night train""#, "The night\n train to Lyón").unwrap(),
            "The [night train] to [Lyón]"
        );
        assert_eq!(marked(r#""train night""#, "The night train"), None);
        assert_eq!(marked(r#""train night"#, "The night train").unwrap(), "The [night] [train]");
        assert_eq!(marked("京都", "東京と京都").unwrap(), "東京と[京都]");
        assert_eq!(marked("* (", "* ("), None);
    }

    #[test]
    fn a_snippet_shows_the_place_with_most_phrases() {
        let filler = "filler ".repeat(60);
        let shown = marked("red fox", &format!("red {filler}red fox {filler}")).unwrap();
        assert!(
            shown.starts_with("…filler") && shown.contains("[red] [fox]") && shown.ends_with("filler…"),
            "{shown}"
        );
    }

    #[test]
    fn no_text_or_query_breaks_a_snippet() {
        let (mut random, pieces) =
            (fastrand::Rng::with_seed(5), ["a", "é", " ", "東", "\"", "\u{301}", "㍿", "\n", "ﷺ", "b "]);
        let mut found = 0;
        for _ in 0..2000 {
            let [query, text] = [4, 400].map(|most| {
                (0..random.usize(..most)).map(|_| pieces[random.usize(..10)]).collect::<String>()
            });
            found += usize::from(marked(&query, &text).is_some());
        }
        assert!(found > 500);
    }
}
