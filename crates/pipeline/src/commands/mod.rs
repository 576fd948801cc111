//! Chat commands: checks that the sender may use one, asks the hooks, and runs it.

mod ban;
mod catalog;
mod compress;
mod handoff;
mod info;
mod pause;
mod stop;

use std::sync::Arc;

use lanegate_core::{
    Addressee, ChatType, CommandCall, CommandVerdict, Outcome, PRESS_COMMAND, Reply, SendKind,
};
use lanegate_hooks::OpenStep;
use lanegate_settings::CommandRight;

pub use self::catalog::{command_names, may_use_command, menu};
use crate::invocation::{Invocation, is_default};
use crate::request::Authorized;
use crate::stage::Decision;
use crate::{Notice, Response, Services};

pub(crate) async fn run(
    services: &Arc<Services>,
    sender: &Authorized,
    invocation: Invocation<'_>,
    mut step: OpenStep,
) -> Decision {
    let hook_context = &sender.request.job.hook_context;
    let name = &invocation.name;
    let mut call = match permit(services, sender, &invocation, &mut step) {
        Ok(call) => call,
        Err(refusal) => return Ok(*refusal),
    };
    let hooks_may_decide = !matches!(name.as_str(), "stop" | "approve" | "deny");
    let verdict = services
        .hooks
        .judge_command(hook_context, call.clone(), hooks_may_decide)
        .await;
    match verdict {
        CommandVerdict::Deny { reply, .. } => {
            step.end_with("refused", format_args!("a hook denied /{name}"));
            let default_reply = || command_notice(services, Notice::CommandBlocked, name);
            return Ok(Response::refused().with_reply(reply.unwrap_or_else(default_reply)));
        }
        CommandVerdict::Handled { reply, .. } => {
            step.end_with("handled", format_args!("a hook took /{name}"));
            return Ok(Response::new(Outcome::Command).with_optional_reply(reply));
        }
        // Hooks do not see the new command, so rewrites cannot loop.
        CommandVerdict::Rewrite { name, args, .. } => {
            let text = format!("/{name}");
            let known = Invocation::parse(services, &hook_context.profile, &text);
            let rewritten = Invocation {
                name: known.map_or(name, |known| known.name),
                args: &args,
            };
            call = match permit(services, sender, &rewritten, &mut step) {
                Ok(call) => call,
                Err(refusal) => return Ok(*refusal),
            };
        }
        _ => {}
    }
    let response = perform(services, sender, &call).await?;
    step.end_with("command", format_args!("/{}", call.name()));
    Ok(response)
}

/// Shows `command:` hooks an `/approve` or a `/deny` that has answered a prompt.
pub(crate) async fn observe(services: &Services, sender: &Authorized) {
    let job = &sender.request.job;
    let message = &sender.request.job.original;
    let text = message.inbound().own_text();
    let given = Invocation::parse(services, &job.hook_context.profile, &text);
    if let Some(Invocation { name, args }) = given
        && name != PRESS_COMMAND
    {
        let call = CommandCall::new(message.clone(), &name, args, sender.is_admin);
        services
            .hooks
            .judge_command(&job.hook_context, call, false)
            .await;
    }
}

/// The call, if there is such a command and the sender may use it.
fn permit(
    services: &Services,
    sender: &Authorized,
    Invocation { name, args }: &Invocation,
    step: &mut OpenStep,
) -> Result<CommandCall, Box<Response>> {
    let job = &sender.request.job;
    let message = &sender.request.message;
    let refusal = |outcome, notice| {
        Response::new(outcome).saying(SendKind::Notice, command_notice(services, notice, name))
    };
    let is_for_us =
        message.source().chat_type() == ChatType::Dm || message.addressee() == Addressee::Bot;
    let commands = catalog::listed(services, &job.hook_context.profile);
    let response = match commands.iter().find(|command| command.name == *name) {
        Some(command) if command.is_open_to(services, message.source(), sender.is_admin) => {
            let call = CommandCall::new(message.clone(), name, args, sender.is_admin);
            return Ok(call);
        }
        // Moderation bots have these commands too.
        Some(_)
            if !is_for_us
                && is_default(services, &job.hook_context.profile, name)
                && name.ends_with("ban") =>
        {
            step.end("another bot's command");
            Response::new(Outcome::NotMentioned)
        }
        Some(_)
            if services.access().command_right(message.source(), name)
                == CommandRight::Reserved =>
        {
            step.end_with("denied", format_args!("a role keeps /{name} for others"));
            refusal(Outcome::Unauthorized, Notice::CommandNeedsRole)
        }
        Some(_) => {
            step.end_with("denied", format_args!("/{name} is for admins"));
            refusal(Outcome::Unauthorized, Notice::CommandForbidden)
        }
        None if is_for_us => {
            step.end_with("unknown command", format_args!("/{name}"));
            refusal(Outcome::Command, Notice::UnknownCommand)
        }
        None => {
            step.end("another bot's command");
            Response::new(Outcome::NotMentioned)
        }
    };
    Err(Box::new(response))
}

async fn perform(services: &Arc<Services>, sender: &Authorized, call: &CommandCall) -> Decision {
    let job = &sender.request.job;
    let notices = &services.settings.notices;
    let done =
        |text| Response::new(Outcome::Command).with_reply(Reply::plain(text).into_fixed_text());
    let is_ours = is_default(services, &job.hook_context.profile, call.name());
    Ok(match call.name() {
        "ban" if is_ours => ban::ban(services, call).await?,
        "unban" if is_ours => ban::unban(services, call).await?,
        _ if is_ours && let Some(desk) = services.desk() => handoff::run(&desk, job, call).await?,
        "new" => stop::new_session(services, job, sender.is_admin).await?,
        "stop" => stop::stop(services, job, sender.is_admin).await?,
        "pause" => done(pause::pause(services, call.message(), call.args()).await?),
        "status" => done(info::status(services, job).await?),
        "usage" => done(info::usage(services, sender).await?),
        "compress" => compress::compress(services, &sender.request).await?,
        // If a prompt had been waiting, Control would have taken these as its answer.
        "approve" if !matches!(call.args(), "" | "all" | "session" | "always") => {
            done(notices.fill(Notice::ApproveUsage, &[]))
        }
        "approve" | "deny" => done(notices.fill(Notice::NothingToApprove, &[])),
        "whoami" => done(info::whoami(services, sender)),
        "help" => done(info::help(services, sender)),
        name => match services
            .hooks
            .run_command(&job.hook_context, call.clone())
            .await
        {
            Ok(reply) => Response::new(Outcome::Command).with_optional_reply(reply),
            Err(_) => Response::new(Outcome::Failed).saying(
                SendKind::Error,
                command_notice(services, Notice::CommandFailed, name),
            ),
        },
    })
}

fn command_notice(services: &Services, notice: Notice, command: &str) -> Reply {
    services
        .settings
        .notices
        .say(notice, &[("command", &command)])
}
