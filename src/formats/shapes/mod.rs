//! One file for each shape of message. Each is offered a message or a part of one, and says whether it was its own.

mod ai_sdk_model;
mod ai_sdk_ui;
mod anthropic;
mod bedrock;
mod gemini;
mod langchain;
mod ollama;
mod openai_chat;
mod openai_responses;
mod pydantic_ai;

use super::files::FORMATS;
use super::node::Fields;
use super::reader::Reader;

type Shape = fn(&Fields, &mut Reader) -> bool;

/// OpenAI's chat shape is not among them: it takes whatever these leave, as most shapes are like it.
const MESSAGES: &[Shape] = &[
    pydantic_ai::message,
    ai_sdk_ui::message,
    gemini::message,
    langchain::message,
    ollama::message,
    openai_responses::item,
    anthropic::message,
    bedrock::message,
];

const PARTS: &[Shape] = &[
    openai_chat::part,
    openai_responses::part,
    anthropic::block,
    ai_sdk_model::part,
    langchain::block,
    pydantic_ai::part,
    gemini::part,
    bedrock::block,
];

pub fn read_message(message: &Fields, reader: &mut Reader) {
    let is_read = FORMATS.iter().any(|format| format.read_message(message, reader))
        || MESSAGES.iter().any(|shape| shape(message, reader));
    if !is_read {
        openai_chat::message(message, reader);
    }
}

pub fn read_part(part: &Fields, reader: &mut Reader) -> bool {
    PARTS.iter().any(|shape| shape(part, reader))
}
