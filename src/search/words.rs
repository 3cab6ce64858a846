//! Splits text into words, in a form that ignores case, accents and width.
//!
//! In scripts that are written without spaces, each character is a word. A query there is a phrase of them, which
//! needs no dictionary.

use std::ops::Range;

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::char::{decompose_compatible, is_combining_mark};
use unicode_properties::{GeneralCategory, UnicodeEmoji, UnicodeGeneralCategory};

/// The rest of a longer word, which is Base64 or the like, is left out.
const WORD_BYTES: usize = 64;
/// A camelCase name is also found by each run of its parts, up to this many in a run.
const MOST_PARTS_IN_A_RUN: usize = 3;
/// With more parts than this it is no name.
const MOST_PARTS: usize = 10;

/// The words of one text. It is reused, so that splitting allocates nothing.
#[derive(Clone, Default)]
pub struct Words {
    folded: String,
    words: Vec<Word>,
    /// Where in `folded` each part of a camelCase name begins, but for a word's first.
    cuts: Vec<usize>,
    last: Last,
    token: Token,
}

#[derive(Clone)]
struct Word {
    /// Where it starts in `folded`, and in `cuts`.
    start: usize,
    first_cut: usize,
    /// Where it stands in the text.
    place: Range<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Gap,
    Letter,
    /// A character that is a word by itself, but may yet get a mark.
    Whole,
    /// The first half of a flag.
    HalfFlag,
}

impl Words {
    pub fn split(&mut self, text: &str) -> &Self {
        self.folded.clear();
        self.words.clear();
        self.cuts.clear();
        self.last = Last::Gap;
        let mut before = ' ';
        for (start, c) in text.char_indices() {
            let place = start..start + c.len_utf8();
            if self.last == Last::Letter && c.is_uppercase() && begins_part(before, &text[place.end..]) {
                self.cuts.push(self.folded.len());
            }
            match c {
                'a'..='z' | 'A'..='Z' | '0'..='9' => self.push(c.to_ascii_lowercase(), Last::Letter, place),
                '+' | '#' if self.last != Last::Gap && ends_name(before, &text[start..]) => {
                    self.push(c, Last::Whole, place)
                }
                '\0'..='\x7f' => self.last = Last::Gap,
                '\u{1f1e6}'..='\u{1f1ff}' if self.last == Last::HalfFlag => {
                    self.extend(Some(c), place.end);
                    self.last = Last::Whole;
                }
                '\u{1f1e6}'..='\u{1f1ff}' => self.push(c, Last::HalfFlag, place),
                _ if is_emoji(c) => self.push(c, Last::Whole, place),
                _ => decompose_compatible(c, |piece| self.add(piece, place.clone())),
            }
            before = c;
        }
        self
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| &self.folded[self.span(index)])
    }

    /// Where a word stands in the text.
    pub fn place(&self, index: usize) -> Range<usize> {
        self.words[index].place.clone()
    }

    /// All that finds a word: itself, and the parts of a camelCase name.
    pub fn forms(&self, index: usize) -> impl Iterator<Item = &str> {
        self.form_spans(index).map(|span| &self.folded[span])
    }

    fn form_spans(&self, index: usize) -> impl Iterator<Item = Range<usize>> {
        let whole = self.span(index);
        let end = self.words.get(index + 1).map_or(self.cuts.len(), |next| next.first_cut);
        let cuts = &self.cuts[self.words[index].first_cut..end];
        let is_name = !cuts.is_empty() && cuts.len() < MOST_PARTS && whole.len() < WORD_BYTES;
        let parts = if is_name { cuts.len() + 1 } else { 0 };
        let Range { start, end } = whole;
        let edge =
            move |part: usize| if part == 0 { start } else { cuts.get(part - 1).copied().unwrap_or(end) };
        let runs_from = move |first| {
            (first + 1..=parts.min(first + MOST_PARTS_IN_A_RUN)).map(move |last| edge(first)..edge(last))
        };
        std::iter::once(whole)
            .chain((0..parts).flat_map(runs_from).filter(move |run| !run.is_empty() && *run != (start..end)))
    }

    fn span(&self, index: usize) -> Range<usize> {
        self.words[index].start..self.words.get(index + 1).map_or(self.folded.len(), |next| next.start)
    }

    fn add(&mut self, c: char, place: Range<usize>) {
        match c {
            _ if is_ignored(c) => self.extend(None, place.end),
            // The vowel or the last consonant of a Korean syllable.
            '\u{1160}'..='\u{11ff}' => self.extend(Some(c), place.end),
            // Apostrophes that Unicode counts as letters.
            '\u{2b9}'..='\u{2bf}' | '\u{a78c}' => self.last = Last::Gap,
            _ if is_combining_mark(c) => self.extend(Some(c), place.end),
            _ if is_digit(c) => self.push(plain_digit(c), Last::Letter, place),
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
        if class != Last::Letter || self.last != Last::Letter {
            self.words.push(Word {
                start: self.folded.len(),
                first_cut: self.cuts.len(),
                place: place.clone(),
            });
        }
        self.last = class;
        self.extend(Some(c), place.end);
    }

    fn extend(&mut self, c: Option<char>, end: usize) {
        if let Some(word) = self.words.last_mut().filter(|_| self.last != Last::Gap) {
            word.place.end = end;
            if let Some(c) = c.filter(|_| self.folded.len() - word.start < WORD_BYTES) {
                self.folded.push(c);
            }
        }
    }
}

/// Whether a capital between these begins a part, as in `loadUser` and `HTTPServer`.
fn begins_part(before: char, after: &str) -> bool {
    !before.is_uppercase() || after.starts_with(char::is_lowercase)
}

/// Whether `rest` begins with a sign that belongs to a name, as in C++ and C#, and not to `a+b`.
fn ends_name(before: char, rest: &str) -> bool {
    let is_doubled = before == '+' || rest.starts_with("++");
    (before == '+' || before.is_alphabetic()) && (is_doubled || !rest[1..].starts_with(char::is_alphanumeric))
}

/// With the mark that makes a keycap, and the blocks of symbols that are partly emoji.
fn is_emoji(c: char) -> bool {
    matches!(c, '\u{20e3}' | '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}') || c.is_emoji_char()
}

fn is_digit(c: char) -> bool {
    c.is_numeric() && c.general_category() == GeneralCategory::DecimalNumber
}

/// Unicode has each script's digits in a row, from zero to nine.
fn plain_digit(digit: char) -> char {
    let before = ('\0'..digit).rev().take_while(|&c| is_digit(c)).count();
    char::from(b'0' + (before % 10) as u8)
}

/// Accents, the optional vowels of Arabic and Hebrew, and what is invisible.
fn is_ignored(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{591}'..='\u{5bd}')
        || matches!(c, '\u{5c1}' | '\u{5c2}' | '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}')
}

/// Thai, Lao, Burmese, Khmer, the first consonant of a Korean syllable, kana and Chinese characters.
fn stands_alone(c: char) -> bool {
    let is_unspaced = matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(c, '\u{1100}'..='\u{115f}' | '\u{3005}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}');
    is_unspaced && c.is_alphanumeric()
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
        'ð' => "d",
        'þ' => "th",
        // Persian and Urdu keyboards have their own kaf, yeh and heh.
        '\u{6a9}' | '\u{6aa}' => "\u{643}",
        '\u{6cc}' | '\u{649}' => "\u{64a}",
        '\u{6c1}' | '\u{6be}' | '\u{6d5}' => "\u{647}",
        _ => return None,
    })
}

impl Tokenizer for Words {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.split(text);
        let mut token = std::mem::take(&mut self.token);
        token.reset();
        Stream { words: self, token, forms_left: Vec::new() }
    }
}

pub struct Stream<'a> {
    words: &'a mut Words,
    token: Token,
    /// The other forms of the present word, which share its position.
    forms_left: Vec<Range<usize>>,
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let Self { words, token, forms_left } = self;
        let form = forms_left.pop().or_else(|| {
            // A token that has been reset is at the position before the first.
            token.position = token.position.wrapping_add(1);
            let mut forms = (token.position < words.len()).then(|| words.form_spans(token.position))?;
            let whole = forms.next();
            forms_left.extend(forms);
            whole
        });
        let Some(form) = form else {
            std::mem::swap(token, &mut words.token);
            return false;
        };
        token.text.clear();
        token.text.push_str(&words.folded[form]);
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
        Words::default().split(text).iter().map(String::from).collect()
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
