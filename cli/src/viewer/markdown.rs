//! Markdown as steps that build elements. No HTML is ever made of stored text, here or in the page.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// An element, with a link's target or a list's first number.
    Open(&'static str, Option<String>),
    Text(String),
    Close,
}

pub fn steps(markdown: &str) -> Vec<Step> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let element = |name| Step::Open(name, None);
    let convert = |event| match event {
        Event::Start(Tag::Image { dest_url, .. }) => vec![link(&dest_url), Step::Text("image: ".into())],
        Event::Start(tag) => vec![open(tag)],
        Event::End(_) => vec![Step::Close],
        Event::Code(code) => vec![element("code"), Step::Text(code.into_string()), Step::Close],
        Event::SoftBreak | Event::HardBreak => vec![element("br"), Step::Close],
        Event::Rule => vec![element("hr"), Step::Close],
        Event::TaskListMarker(is_done) => vec![Step::Text(if is_done { "☑ " } else { "☐ " }.into())],
        Event::Text(text)
        | Event::Html(text)
        | Event::InlineHtml(text)
        | Event::InlineMath(text)
        | Event::DisplayMath(text)
        | Event::FootnoteReference(text) => vec![Step::Text(text.into_string())],
    };
    Parser::new_ext(markdown, options).flat_map(convert).collect()
}

fn open(tag: Tag) -> Step {
    let name = match tag {
        Tag::Link { dest_url, .. } => return link(&dest_url),
        Tag::List(Some(first)) => return Step::Open("ol", Some(first.to_string())),
        Tag::Paragraph => "p",
        Tag::Heading { level, .. } => ["h3", "h4", "h5"][(level as usize - 1).min(2)],
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead => "thead",
        Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    Step::Open(name, None)
}

/// Only an address on the web becomes a link.
fn link(url: &str) -> Step {
    let is_safe = ["https://", "http://"].iter().any(|scheme| url.starts_with(scheme));
    if is_safe { Step::Open("a", Some(url.into())) } else { Step::Open("span", None) }
}
