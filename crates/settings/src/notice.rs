//! Every line that the gateway itself says in a chat.

use std::collections::HashMap;
use std::fmt::Display;

use lanegate_core::Reply;
use strum::{EnumString, IntoStaticStr, VariantArray, VariantNames};

/// A message from the gateway itself. A variant's name, in snake case, is its key under
/// `[notices.text]`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Notice {
    QueueFull,
    TooOld,
    Unreadable,
    Paused,
    GuardFailed,
    Interrupted,
    CutByRestart,
    SetAside,
    InternalError,
    ModelUnauthorized,
    ModelNotFound,
    ModelRateLimited,
    ModelUnavailable,
    ModelAway,
    ModelRejected,
    ModelTimedOut,
    ModelFailed,
    ModelRateLimitedFor,
    ModelOutOfCredit,
    ModelContextFull,
    ModelRefusedTools,
    AnswerCut,
    AnswerStopped,
    AnswerRefused,
    AnswerFiltered,
    FileTooLarge,
    FileTooLong,
    FileNotFetched,
    FileNoRoom,
    FileUnreadable,
    FileNotTranscribed,
    FileNotSent,
    Choose,
    ButtonAsText,
    ButtonGone,
    PairingCode,
    HomePairingRequest,
    HomeHookFailed,
    UnknownCommand,
    CommandForbidden,
    CommandBlocked,
    CommandFailed,
    NewSession,
    StoppedTurn,
    StoppedWaiting,
    StoppedAnswer,
    StoppedWorkOf,
    AlertIsForAdmins,
    NothingToStop,
    ThreadsAreApart,
    PausedAll,
    PausedHere,
    Resumed,
    PauseUsage,
    Status,
    StatusIdle,
    StatusBusy,
    StatusPaused,
    StatusDegraded,
    Whoami,
    RoleUser,
    RoleAdmin,
    Help,
    HelpNew,
    HelpStop,
    HelpStatus,
    HelpWhoami,
    HelpPause,
    HelpHelp,
    StepLimit,
    ApprovalRequest,
    ApprovalRequestOnce,
    ApproveOnce,
    ApproveSession,
    ApproveAlways,
    Deny,
    Approved,
    Denied,
    Answered,
    PromptTimedOut,
    PromptCancelled,
    NobodyAnswered,
    ToolRunning,
    Thinking,
    PromptBlocked,
    TurnHalted,
    StillWaiting,
    NothingToApprove,
    MayNotAnswer,
    NotYourQuestion,
    ApprovalNotShown,
    AlwaysIsForAdmins,
    ApproveUsage,
    NoSuchChoice,
    NotThatPrompt,
    Compressed,
    NothingToCompress,
    UsageOfModel,
    UsageNone,
    HomeModelGone,
    HomeBadKey,
    HomeNoCredit,
    HomeModelDown,
    HomeModelBack,
    HomeTurnsFailing,
    HomeTurnsBack,
    HomeSendsFailing,
    HomeSendsBack,
    HomePluginBack,
    HomeScheduleFailed,
    HomeSchedulePaused,
    ReminderDue,
    HelpApprove,
    HelpDeny,
    HelpUsage,
    HelpCompress,
    Alert,
    CommandNeedsRole,
    OthersMustApprove,
    AdminsMustApprove,
    NobodyCanApprove,
    PairingLater,
    PairingApproved,
    PairingDenied,
    PairingApprove,
    PairingIsForAdmins,
    HomePaired,
    HomeNotPaired,
    HelpBan,
    HelpUnban,
    BanUsage,
    Banned,
    BannedUntil,
    AdminNotBanned,
    Unbanned,
    NotBanned,
    OverBudget,
    BudgetUsed,
    HomeBudgetNear,
    HomeBudgetSpent,
    HelpHuman,
    HelpReply,
    HelpHandback,
    HandoffOpened,
    HandoffAlready,
    HandoffTooOften,
    HandoffNotHere,
    HandoffNone,
    HandoffEnded,
    HandoffReply,
    HandoffFileLost,
    StaffThread,
    StaffCard,
    StaffNoReason,
    StaffRelay,
    StaffAnswered,
    StaffReminder,
    StaffReturned,
    StaffClosed,
    StaffWhich,
    StaffNoText,
    StaffAside,
    StaffOnly,
    StaffUndelivered,
    StaffLate,
}

impl Notice {
    /// The text that is used unless the config replaces it.
    pub fn default_text(self) -> &'static str {
        match self {
            Self::QueueFull => "Too many messages are waiting. Try again shortly.",
            Self::TooOld => {
                "I was away for over a day, and have skipped older messages. Please send them \
                 again."
            }
            Self::Unreadable => {
                "I could not decrypt a message from you. If it was for me, please send it again. \
                 If that fails too, check that your app shares its keys with unverified devices."
            }
            Self::Paused => "I am paused for now. Please try again later.",
            Self::GuardFailed => {
                "A required check is not working, so I cannot take this message. Try again later."
            }
            Self::Interrupted => {
                "That interrupted my answer to your earlier message. Ask again if you still need \
                 it."
            }
            Self::CutByRestart => {
                "A restart interrupted my work on your message. Part of it may be done; please \
                 check."
            }
            Self::SetAside => "I could not process your message, and have set it aside.",
            Self::InternalError => "Something went wrong on my side. Please try again.",
            Self::ModelUnauthorized => {
                "The model's provider refused my key. The owner needs to check it."
            }
            Self::ModelNotFound => {
                "The provider does not know my model. The owner needs to check its name and URL."
            }
            Self::ModelRateLimited => "The model is over its rate limit. Try again in a while.",
            Self::ModelAway => {
                "The model is not answering right now. I will keep trying, and answer when it is \
                 back. Send /stop to give up."
            }
            Self::ModelUnavailable => "I cannot reach the model right now. Try again in a while.",
            Self::ModelRejected => {
                "The model refused this request. Try again, or start over with /new."
            }
            Self::ModelTimedOut => "The model took too long to answer. Please try again.",
            Self::ModelFailed => "The model gave no usable answer. Please try again.",
            Self::ModelRateLimitedFor => "The model is over its rate limit. Try again in {wait}.",
            Self::ModelOutOfCredit => {
                "My account at the model's provider is out of credit. The owner needs to add some."
            }
            Self::ModelContextFull => {
                "That is more than the model can read at once. Try a shorter message or a smaller \
                 task."
            }
            Self::ModelRefusedTools => {
                "The model does not accept my tools. The owner needs to run: lanegate doctor"
            }
            Self::AnswerCut => "The model reached its length limit before it finished the answer.",
            Self::AnswerStopped => "The model stopped before it finished the answer.",
            Self::AnswerRefused => "The model declined to answer this.",
            Self::AnswerFiltered => "The provider's content filter stopped this answer.",
            Self::FileTooLarge => {
                "I did not open {name}: it is too large. I take up to {limit} MiB."
            }
            Self::FileTooLong => {
                "I did not read {name}: it is too long for the model. Please send a part of it."
            }
            Self::FileNotFetched => "I could not download {name}. Please send it again.",
            Self::FileNoRoom => "I have no room to store {name}. Please send it again later.",
            Self::FileUnreadable => "I cannot read this attachment: {name}.",
            Self::FileNotTranscribed => {
                "I could not transcribe {name}. Please send it again, or type your message."
            }
            Self::FileNotSent => "I could not send the file {name}.",
            Self::Choose => "Choose:",
            Self::ButtonAsText => "{label}: send {command}",
            Self::NotThatPrompt => {
                "I cannot tell which request you mean. Please reply to one that is waiting."
            }
            Self::ButtonGone => "That choice has been made already, or has expired.",
            Self::PairingCode => {
                "I don't know you yet. Give this pairing code to my owner within an hour: {code}"
            }
            Self::HomePairingRequest => {
                "{name} (id {user}) asks to pair. To let them in: lanegate pairing approve \
                 {platform} {request}"
            }
            Self::HomeHookFailed => {
                "The {hook} hook of {plugin} failed ({fault}). See the log, or: lanegate why"
            }
            Self::UnknownCommand => {
                "There is no /{command} command. Use /help to list the commands."
            }
            Self::CommandForbidden => "Only an admin may use /{command}.",
            Self::CommandBlocked => "/{command} is not available right now.",
            Self::CommandFailed => "/{command} failed. Please try again.",
            Self::NewSession => "Started a new conversation.",
            Self::StoppedTurn => "Stopped the running turn.",
            Self::StoppedAnswer => "Stopped sending the answer.",
            Self::StoppedWaiting => "Waiting messages dropped: {count}.",
            Self::NotYourQuestion => "That question is for the person who was asked.",
            Self::ApprovalNotShown => {
                "I did not use {tool}: part of the call would be hidden from you, so I cannot ask \
                 for approval."
            }
            Self::StoppedWorkOf => "That ended the work for: {names}.",
            Self::AlertIsForAdmins => {
                "I am still looking into an alert. Only an admin can stop that."
            }
            Self::NothingToStop => "Nothing is running.",
            Self::ThreadsAreApart => {
                "Each thread is a conversation of its own. For one of them, type !{command} there."
            }
            Self::PausedAll => "Paused everywhere. /pause off resumes.",
            Self::PausedHere => "I will listen here, but not answer. /pause here off resumes.",
            Self::Resumed => "Resumed.",
            Self::PauseUsage => {
                "Use /pause or /pause here, alone or followed by off or a time such as 2h."
            }
            Self::Status => {
                "Session: {session}\nAgent: {agent}\nTurns: {turns}\nTokens: {tokens}\nNow: {state}"
            }
            Self::StatusIdle => "idle",
            Self::StatusBusy => "working, with {count} waiting",
            Self::StatusPaused => "paused",
            Self::StatusDegraded => "Not receiving from {account}",
            Self::Whoami => {
                "User: {user}\nChat: {chat}\nRole: {role}\nProfile: {profile}\nSession key: {key}"
            }
            Self::RoleUser => "user",
            Self::RoleAdmin => "admin",
            Self::Help => "Write to me, or use a command (!name works too):",
            Self::HelpNew => "End this conversation and start a new one",
            Self::HelpStop => "Stop the running turn and drop waiting messages",
            Self::HelpStatus => "Show this session",
            Self::HelpWhoami => "Show your id and role",
            Self::HelpPause => "Pause everywhere, or /pause here; add off to resume",
            Self::HelpHelp => "List the commands",
            Self::StepLimit => {
                "I had not finished when my steps ran out. Part of the work may be done; please \
                 check."
            }
            Self::ApprovalRequest => {
                "May I use {tool}?\n\n{action}\n\n{reason}Answer !approve, !approve session or \
                 !deny."
            }
            Self::ApprovalRequestOnce => {
                "May I use {tool}?\n\n{action}\n\n{reason}Answer !approve or !deny."
            }
            Self::ApproveOnce => "Approve once",
            Self::ApproveSession => "Approve for this session",
            Self::ApproveAlways => "Approve always",
            Self::Deny => "Deny",
            Self::Approved => "Approved.",
            Self::Denied => "Denied.",
            Self::Answered => "Answered.",
            Self::PromptTimedOut => "Timed out.",
            Self::PromptCancelled => "Cancelled.",
            Self::ToolRunning => "Running {tool}…",
            Self::Thinking => "Thinking…",
            Self::NobodyAnswered => {
                "Nobody answered in time, so I will continue without an answer."
            }
            Self::NothingToApprove => "Nothing is waiting for an approval here.",
            Self::PromptBlocked => "A hook has blocked this message. {reason}",
            Self::TurnHalted => "A hook has stopped me. {reason}",
            Self::StillWaiting => {
                "I am still waiting for !approve or !deny. Your message comes after that."
            }
            Self::MayNotAnswer => {
                "You may not answer this. Only an admin, or the listed user who made the request, \
                 may answer."
            }
            Self::AlwaysIsForAdmins => "Only an admin may approve for always.",
            Self::ApproveUsage => "Use /approve, alone or followed by all, session or always.",
            Self::NoSuchChoice => "Answer with a number from 1 to {count}, or in words.",
            Self::Compressed => "I have summarized this conversation. Its full transcript is kept.",
            Self::NothingToCompress => "There is nothing to summarize.",
            Self::UsageOfModel => {
                "{model}: {input} tokens in ({cached} cached), {output} out, in {calls} calls"
            }
            Self::UsageNone => "This conversation has no tokens on record.",
            Self::HomeModelGone => {
                "The provider {provider} does not know the model {model}. See: lanegate usage"
            }
            Self::HomeBadKey => {
                "The provider refuses the key for the model {model}. See: lanegate usage"
            }
            Self::HomeNoCredit => {
                "The account for the model {model} is out of credit. See: lanegate usage"
            }
            Self::HomeModelDown => {
                "The model {model} is not answering ({reason}). See: lanegate usage"
            }
            Self::HomeModelBack => "The model {model} is answering again.",
            Self::HomeTurnsFailing => {
                "Turns keep failing in the profile {profile}. See: lanegate why"
            }
            Self::HomeTurnsBack => "Turns work again in the profile {profile}.",
            Self::HomeSendsFailing => "I have given up a send to {account}. See: lanegate outbox",
            Self::HomeSendsBack => {
                "Sends to {account} arrive again. Those that failed stay in: lanegate outbox"
            }
            Self::HomePluginBack => "The hooks of {plugin} work again.",
            Self::HomeScheduleFailed => {
                "A run of the schedule {name} has failed. See: lanegate why {message}"
            }
            Self::HomeSchedulePaused => {
                "I have paused {name}, because {count} of its runs in a row have failed. \
                 See: lanegate why {message}. To go on: lanegate schedules resume {name}"
            }
            Self::ReminderDue => "This reminder is due, but I could not act on it: {text}",
            Self::HelpApprove => "Let a tool run: once, or add session or always",
            Self::HelpDeny => "Refuse a tool, with a reason if you like",
            Self::HelpUsage => "Show this conversation's tokens",
            Self::Alert => "Alert from {source} ({event}, {severity}): {title}",
            Self::HelpCompress => "Summarize this conversation to make room",
            Self::CommandNeedsRole => "You do not have a role that may use /{command}.",
            Self::OthersMustApprove => {
                "Only an admin who did not make the request may approve this."
            }
            Self::AdminsMustApprove => "Only an admin may approve this.",
            Self::NobodyCanApprove => "I did not use {tool}: nobody in this chat may approve it.",
            Self::PairingLater => {
                "I don't know you yet, and cannot take your request now. Please write again in an \
                 hour."
            }
            Self::PairingApproved => "You are let in. Write to me whenever you like.",
            Self::PairingDenied => "My owner has declined your request.",
            Self::PairingApprove => "Approve",
            Self::PairingIsForAdmins => "Only an admin may decide on a pairing request.",
            Self::HomePaired => "{name} (id {user}) may now write to me.",
            Self::HomeNotPaired => "{name} (id {user}) is not let in.",
            Self::HelpBan => "Ban the person you reply to, for good or for a time such as 2h",
            Self::HelpUnban => "Lift a ban",
            Self::BanUsage => {
                "Reply to someone's message with /{command}, or name someone who has written to \
                 me: /{command} ID. A ban may be followed by a time such as 2h or 7d, and a \
                 reason."
            }
            Self::Banned => "{user} is banned for good.",
            Self::BannedUntil => "{user} is banned until {time}.",
            Self::AdminNotBanned => "An admin's ban is set and lifted only from the command line.",
            Self::Unbanned => "{user} is no longer banned.",
            Self::NotBanned => "{user} is not banned.",
            Self::OverBudget => "The limit on use has been reached. It resets at {time}.",
            Self::BudgetUsed => "{budget}: {used} of {limit}, until {time}",
            Self::HomeBudgetNear => {
                "80% of a budget is used by {subject}: {used} of {limit} ({budget}). It resets at \
                 {time}."
            }
            Self::HomeBudgetSpent => {
                "A budget is used up by {subject}: {used} of {limit} ({budget}). It resets at \
                 {time}."
            }
            Self::HelpHuman => "Ask for a person, with a reason if you like",
            Self::HelpReply => "Answer a person who has been handed to staff",
            Self::HelpHandback => "Return a conversation from staff to the bot",
            Self::HandoffOpened => {
                "I have passed this conversation to our staff. They will answer here. To talk to \
                 me again, send /handback."
            }
            Self::HandoffAlready => {
                "This conversation is with our staff already. They will answer here."
            }
            Self::HandoffTooOften => {
                "You have asked for staff several times in the last hour. Please try again later."
            }
            Self::HandoffNotHere => "This conversation cannot be passed to staff.",
            Self::HandoffNone => "This conversation is not with our staff.",
            Self::HandoffEnded => "You are talking to the bot again.",
            Self::HandoffReply => "Staff: {text}",
            Self::HandoffFileLost => "[A file that could not be passed on: {name}]",
            Self::StaffThread => "#{id} {name}",
            Self::StaffCard => {
                "Hand-off #{id}: {name} (id {user}), in {chat}\n{reason}\n\n{talk}\n\nTo answer, \
                 reply to one of their messages, or write: !reply #{id} TEXT\nTo finish: \
                 !handback #{id}"
            }
            Self::StaffNoReason => "They have asked for a person.",
            Self::StaffRelay => "#{id} {name}: {text}",
            Self::StaffAnswered => "#{id} was answered from the dashboard: {text}",
            Self::StaffReminder => "Hand-off #{id}: {name} has waited for {time}.",
            Self::StaffReturned => "Hand-off #{id} is back with the bot.",
            Self::StaffClosed => "Nothing was sent, because hand-off #{id} is closed.",
            Self::StaffWhich => {
                "Nothing was done, because I cannot tell which hand-off you mean. Name it, as in: \
                 !{command} #ID"
            }
            Self::StaffNoText => "Nothing was sent. Write your answer after !reply.",
            Self::StaffAside => "That stays among staff. To answer, write: !reply #{id} TEXT",
            Self::StaffOnly => "/reply works only in the staff's chat.",
            Self::StaffUndelivered => "Your answer in hand-off #{id} was not delivered: {reason}",
            Self::StaffLate => {
                "Your answer in hand-off #{id} has not arrived yet. I will keep trying. {reason}"
            }
        }
    }

    /// The `{names}` in `text`.
    pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
        let names = text
            .split('{')
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        names.filter(|name| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
        })
    }
}

/// The texts that the config gives in place of the defaults. A blank text turns its notice off.
#[derive(Clone, Debug, Default)]
pub struct Notices(pub HashMap<Notice, String>);

impl Notices {
    pub fn text(&self, notice: Notice) -> &str {
        self.0
            .get(&notice)
            .map_or(notice.default_text(), String::as_str)
    }

    /// Fills placeholders in one pass, so that braces in a value stay as they are.
    pub fn fill(&self, notice: Notice, values: &[(&str, &dyn Display)]) -> String {
        let mut pieces = self.text(notice).split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let placeholder = piece.split_once('}');
            if let Some((name, rest)) = placeholder
                && let Some((_, value)) = values.iter().find(|(known, _)| *known == name)
            {
                text += &format!("{value}{rest}");
            } else {
                text.push('{');
                text += piece;
            }
        }
        text
    }

    /// Makes a reply from a notice. It is plain text, because people's words can appear in it.
    pub fn say(&self, notice: Notice, values: &[(&str, &dyn Display)]) -> Reply {
        let reply = Reply::plain(self.fill(notice, values));
        let quotes_others = matches!(
            notice,
            Notice::Alert
                | Notice::HomePairingRequest
                | Notice::PromptBlocked
                | Notice::ReminderDue
                | Notice::TurnHalted
                | Notice::HomePaired
                | Notice::HomeNotPaired
                | Notice::Banned
                | Notice::BannedUntil
                | Notice::Unbanned
                | Notice::NotBanned
                | Notice::HandoffReply
                | Notice::StaffThread
                | Notice::StaffCard
                | Notice::StaffRelay
                | Notice::StaffReminder
        );
        if quotes_others {
            reply
        } else {
            reply.into_fixed_text()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_read_as_a_placeholder() {
        let notices =
            Notices([(Notice::HomePairingRequest, "{name} {user} { x}".to_owned())].into());
        let text = notices.fill(
            Notice::HomePairingRequest,
            &[("name", &"{user}"), ("user", &7)],
        );
        assert_eq!(text, "{user} 7 { x}");
    }
}
