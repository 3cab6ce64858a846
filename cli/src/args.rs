//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::commands::documents::{Kind, Target};
use crate::commands::{migrate, operations, search, setup};
use crate::location::Location;

/// Plain files with a database's guarantees, for everything that an AI agent must remember.
#[derive(Parser)]
#[command(name = "sheaf", version, after_help = EXIT_STATUS)]
pub struct Cli {
    /// Print one JSON object per line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub location: Location,
    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS: &str =
    "Exit status: 0 done; 1 failed; 2 wrong usage; 3 done, but something was damaged or skipped.";

#[derive(Subcommand)]
pub enum Command {
    /// Fill the store with sample chats and show the sidebar
    #[command(after_help = "Example:\n  sheaf --data /tmp/try demo")]
    Demo,
    /// Create a session and print its id
    #[command(after_help = "Example:\n  sheaf new --id trip --user ada --title 'Trip to Lyon'")]
    New(New),
    /// Append messages from standard input; each line is one commit: a body, or an array of bodies
    #[command(after_help = "Example:\n  echo '{\"role\":\"user\",\"content\":\"Hi\"}' | sheaf append trip")]
    Append(Append),
    /// List top-level sessions, pinned first, then by latest activity
    #[command(after_help = "Example:\n  sheaf ls --user ada --limit 10")]
    Ls(Ls),
    /// Show a chat's messages, oldest first
    #[command(after_help = "Example:\n  sheaf show trip --last 20 --follow")]
    Show(Show),
    /// Import chats from ChatGPT, Claude, Codex, Gemini CLI and others, or as {"messages":[…]}
    #[command(
        after_help = "Example:\n  sheaf import --user ada chats.jsonl\n  sheaf import chatgpt-export.zip ~/.claude/projects"
    )]
    Import(Import),
    /// Write chats to standard output
    #[command(after_help = "Example:\n  sheaf export --all > chats.jsonl")]
    Export(Export),
    /// Copy a session into a new one and print its id
    #[command(after_help = "Example:\n  sheaf fork trip --at 4")]
    Fork {
        /// The session
        id: String,
        /// The last message to copy [default: the last]
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
    },
    /// Delete chats with their sub-sessions, leaving no copy
    #[command(
        after_help = "Example:\n  sheaf rm trip\n  sheaf rm --agent scout slack-64a9629da95e02921e4a3682 --message 1712.001"
    )]
    Rm {
        /// The chats
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// They are conversations in this agent's perspective
        #[arg(long)]
        agent: Option<String>,
        /// Erase only the message with this external id, and its edits
        #[arg(long, requires = "agent", value_name = "ID", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Verify the whole store
    #[command(after_help = "Example:\n  sheaf check --repair")]
    Check {
        /// Carry out the repairs; bytes are set aside in .sheaf/lost+found/, never discarded
        #[arg(long)]
        repair: bool,
    },
    /// Print changes to sessions as they happen
    #[command(after_help = "Example:\n  sheaf --json watch")]
    Watch,
    /// List the documents of a kind
    #[command(
        after_help = "Example:\n  sheaf list agent\n  sheaf list trace:trip\n  sheaf list file --user ada"
    )]
    List {
        #[command(flatten)]
        kind: Kind,
        /// How many [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a document, or the bytes of a file or an upload
    #[command(after_help = "Example:\n  sheaf get agent planner\n  sheaf get upload map --content > map.pdf")]
    Get {
        #[command(flatten)]
        target: Target,
        /// For `upload`: print its content
        #[arg(long)]
        content: bool,
    },
    /// Create or replace a document or a file from standard input; absent fields take their defaults
    #[command(after_help = "Example:\n  echo '{\"max_iterations\": 8}' | sheaf put agent planner\n  \
        sheaf put file notes/lyon.md --user ada < lyon.md\n  sheaf put upload map --content map.pdf")]
    Put {
        #[command(flatten)]
        target: Target,
        /// For `upload`: make a new one of this file; `-` is standard input
        #[arg(long, value_name = "FILE")]
        content: Option<PathBuf>,
    },
    /// Delete a document, or a file or directory of a workspace, leaving no copy
    #[command(after_help = "Example:\n  sheaf delete agent planner")]
    Delete(Target),
    /// Show counts, disk use and tokens, by kind and by chat
    #[command(after_help = "Example:\n  sheaf stats --limit 5")]
    Stats {
        /// How many chats, largest first [default: 10, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Add starter agents, LLM configs and workflows; what is present or was deleted is skipped
    #[command(after_help = "Example:\n  sheaf seed --from starter/")]
    Seed {
        /// A folder with agents/, llm-configs/ and workflows/ [default: the bundled data]
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
    },
    /// Make and rotate the key that encrypts API keys
    #[command(subcommand, after_help = "Example:\n  export SHEAF_SECRET_KEY=$(sheaf key new)")]
    Key(setup::Key),
    /// Search the text of all chats
    #[command(after_help = "Example:\n  sheaf search '\"night train\" lyon' --user ada --since 30d")]
    Search(search::Args),
    /// Store what an agent has seen; each line of standard input is an observation
    #[command(
        after_help = "Example:\n  echo '{\"connector\":\"slack\",\"conversation\":\"C42\",\"sender\":\"U7\",\
        \"external_id\":\"1\",\"body\":{\"text\":\"Hi\"}}' | sheaf capture --agent scout"
    )]
    Capture {
        /// Whose perspective
        #[arg(long, value_name = "A")]
        agent: String,
    },
    /// List abandoned runs, unknown effects and uncertain replies; it changes nothing
    #[command(after_help = "Example:\n  sheaf recover --agent scout")]
    Recover {
        /// Whose [default: every agent's]
        #[arg(long, value_name = "A")]
        agent: Option<String>,
    },
    #[command(flatten)]
    Operations(operations::Command),
    /// Apply the migrations that are due
    #[command(
        after_help = "Example:\n  sheaf migrate new tag_old --kind session\n  sheaf migrate --dry-run\n  sheaf migrate"
    )]
    Migrate(migrate::Args),
    /// Serve a live, read-only viewer on this machine, and print its URL
    #[command(after_help = "Example:\n  sheaf ui --port 8000")]
    Ui {
        /// The port; 0 takes any [default: 7423, or any if that is taken]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  sheaf completions bash > ~/.local/share/bash-completion/completions/sheaf"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct New {
    /// Its id [default: a new UUID]
    #[arg(long)]
    pub id: Option<String>,
    /// Whose it is
    #[arg(long, value_name = "U")]
    pub user: Option<String>,
    /// Its title
    #[arg(long, value_name = "T")]
    pub title: Option<String>,
    /// Make it a sub-session of this one
    #[arg(long, value_name = "ID")]
    pub parent: Option<String>,
}

#[derive(Args)]
pub struct Append {
    /// The chat
    pub id: String,
    /// Read objects of `body` and any of: id, external_id, at, role, sender, turn, token_count, metadata
    #[arg(long)]
    pub envelopes: bool,
    /// Append only if the last seq is N, and nobody else appends in between
    #[arg(long, value_name = "N")]
    pub expect_seq: Option<u64>,
}

#[derive(Args, Default)]
pub struct Ls {
    /// Only this user's
    #[arg(long, value_name = "U")]
    pub user: Option<String>,
    /// How many [default: 50]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// All of them
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    /// List the conversations in this agent's perspective instead
    #[arg(long, value_name = "A", conflicts_with = "user")]
    pub agent: Option<String>,
}

#[derive(Args)]
pub struct Show {
    /// The chat
    pub id: String,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    pub last: Option<usize>,
    /// Go on printing messages as they arrive
    #[arg(long)]
    pub follow: bool,
    /// The chat is a conversation in this agent's perspective
    #[arg(long, value_name = "A")]
    pub agent: Option<String>,
}

#[derive(Args)]
pub struct Import {
    /// Files, folders or zip files; `-` is standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Their format, which is otherwise told from their content
    #[arg(long, value_name = "F", value_parser = Vec::from_iter(sheafdb::ImportOptions::formats()))]
    pub format: Option<String>,
    /// Whose sessions they become
    #[arg(long, value_name = "U")]
    pub user: Option<String>,
}

#[derive(Args)]
pub struct Export {
    /// The chats
    #[arg(required_unless_present = "all", value_name = "ID")]
    pub ids: Vec<String>,
    /// Every chat, oldest first, sub-sessions too
    #[arg(long, conflicts_with = "ids")]
    pub all: bool,
    /// `sheaf` loses nothing. Import reads it, and `openai` too
    #[arg(long, default_value = "openai")]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Openai,
    Markdown,
    Sheaf,
}
