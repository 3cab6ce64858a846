//! Splits text into words, in a form that ignores case, accents and width.
//!
//! In scripts that are written without spaces, each character is a word. A query there is a phrase of them, which
//! needs no dictionary.

use std::ops::Range;

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// The rest of a longer word, which is Base64 or the like, is left out.
const WORD_BYTES: usize = 64;

/// The words of one text. It is reused, so that splitting allocates nothing.
#[derive(Clone, Default)]
pub struct Words {
    folded: String,
    /// Where each word starts in `folded`, and where it stands in the text.
    places: Vec<(usize, Range<usize>)>,
    last: Last,
    token: Token,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Gap,
    Letter,
    /// A character that is a word by itself, but may yet get a mark.
    Whole,
}

impl Words {
    pub fn split(&mut self, text: &str) -> &Self {
        self.folded.clear();
        self.places.clear();
        self.last = Last::Gap;
        for (start, c) in text.char_indices() {
            let place = start..start + c.len_utf8();
            match c {
                'a'..='z' | 'A'..='Z' | '0'..='9' => self.push(c.to_ascii_lowercase(), Last::Letter, place),
                '\0'..='\x7f' => self.last = Last::Gap,
                _ => decompose_compatible(c, |piece| self.add(piece, place.clone())),
            }
        }
        self
    }

    /// Each word, and where it stands in the text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        (0..self.places.len()).map(|index| (self.word(index), self.places[index].1.clone()))
    }

    fn word(&self, index: usize) -> &str {
        let end = self.places.get(index + 1).map_or(self.folded.len(), |(start, _)| *start);
        &self.folded[self.places[index].0..end]
    }

    fn add(&mut self, c: char, place: Range<usize>) {
        match c {
            _ if is_ignored(c) => self.extend(None, place.end),
            // The vowel or the last consonant of a Korean syllable.
            '\u{1160}'..='\u{11ff}' => self.extend(Some(c), place.end),
            _ if is_combining_mark(c) => self.extend(Some(c), place.end),
            _ if stands_alone(c) => self.push(c, Last::Whole, place),
            _ if c.is_alphanumeric() => {
                for lower in c.to_lowercase() {
                    let mut buffer = [0; 4];
                    let plain = plain_spelling(lower).unwrap_or_else(|| lower.encode_utf8(&mut buffer));
                    plain.chars().for_each(|c| self.push(c, Last::Letter, place.clone()));
                }
            }
            _ => self.last = Last::Gap,
        }
    }

    fn push(&mut self, c: char, class: Last, place: Range<usize>) {
        if class == Last::Whole || self.last != Last::Letter {
            self.places.push((self.folded.len(), place.clone()));
        }
        self.last = class;
        self.extend(Some(c), place.end);
    }

    fn extend(&mut self, c: Option<char>, end: usize) {
        if let Some((start, place)) = self.places.last_mut().filter(|_| self.last != Last::Gap) {
            place.end = end;
            if let Some(c) = c.filter(|_| self.folded.len() - *start < WORD_BYTES) {
                self.folded.push(c);
            }
        }
    }
}

/// Accents, the optional vowels of Arabic and Hebrew, and what is invisible.
fn is_ignored(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{591}'..='\u{5bd}')
        || matches!(c, '\u{5c1}' | '\u{5c2}' | '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}')
}

/// Thai, Lao, Burmese, Khmer, the first consonant of a Korean syllable, kana, Chinese characters, and emoji.
fn stands_alone(c: char) -> bool {
    let is_unspaced = matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{1100}'..='\u{115f}' | '\u{3005}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}');
    (is_unspaced && c.is_alphanumeric()) || matches!(c, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}')
}

/// How people type the letters that Unicode does not take apart.
fn plain_spelling(lower: char) -> Option<&'static str> {
    Some(match lower {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'ł' => "l",
        'đ' => "d",
        'ı' => "i",
        'ς' => "σ",
        _ => return None,
    })
}

impl Tokenizer for Words {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.split(text);
        let mut token = std::mem::take(&mut self.token);
        token.reset();
        Stream { words: self, token }
    }
}

pub struct Stream<'a> {
    words: &'a mut Words,
    token: Token,
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let Self { words, token } = self;
        // A token that has been reset is at the position before the first.
        token.position = token.position.wrapping_add(1);
        if token.position >= words.places.len() {
            std::mem::swap(token, &mut words.token);
            return false;
        }
        token.text.clear();
        token.text.push_str(words.word(token.position));
        true
    }

    fn token(&self) -> &Token {
        &self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        Words::default().split(text).iter().map(|(word, _)| word.into()).collect()
    }

    #[test]
    fn case_accents_and_width_make_no_difference() {
        assert_eq!(
            words("Crème BRÛLÉE, Straße_İZMİR Łódź ｆｕｌｌ"),
            ["creme", "brulee", "strasse", "izmir", "lodz", "full"]
        );
        for (one, other) in
            [("cre\u{300}me", "crème"), ("ΟΔΟΣ", "οδός"), ("ｶﾞｽ", "ガス"), ("\u{1112}\u{1161}\u{11ab}", "한")]
        {
            assert_eq!(words(one), words(other));
        }
    }

    #[test]
    fn marks_that_change_a_word_are_kept() {
        assert_ne!(words("ガス"), words("カス"));
        assert_ne!(words("काम"), words("कम"));
        assert_eq!(words("काम").len(), 1);
    }

    #[test]
    fn each_chinese_character_is_a_word() {
        assert_eq!(words("去Tokyo東京。🚆"), ["去", "tokyo", "東", "京", "🚆"]);
    }
}
