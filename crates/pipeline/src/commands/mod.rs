//! Chat commands: the checks before one runs, and the way to each.

mod catalog;
mod compress;
mod info;
mod pause;
mod stop;

use std::sync::Arc;

use lanegate_core::{
    Addressee, ChatType, CommandCall, CommandVerdict, Outcome, PRESS_COMMAND, Reply, SendKind,
};
use lanegate_hooks::OpenStep;

pub use self::catalog::{may_use_command, menu};
use crate::invocation::Invocation;
use crate::request::Authorized;
use crate::stage::Decision;
use crate::{Notice, Response, Services};

pub(crate) async fn run(
    services: &Arc<Services>,
    sender: &Authorized,
    invocation: Invocation<'_>,
    mut step: OpenStep,
) -> Decision {
    let (occasion, name) = (&sender.request.job.occasion, &invocation.name);
    let mut call = match permit(services, sender, &invocation, &mut step) {
        Ok(call) => call,
        Err(refusal) => return Ok(*refusal),
    };
    match services
        .hooks
        .judge_command(
            occasion,
            call.clone(),
            !matches!(name.as_str(), "stop" | "approve" | "deny"),
        )
        .await
    {
        CommandVerdict::Deny { reply, .. } => {
            step.end_with("refused", format_args!("a hook denied /{name}"));
            let usual = || about(services, Notice::CommandBlocked, name);
            return Ok(Response::refused().with_reply(reply.unwrap_or_else(usual)));
        }
        CommandVerdict::Handled { reply, .. } => {
            step.end_with("handled", format_args!("a hook took /{name}"));
            return Ok(reply
                .into_iter()
                .fold(Response::new(Outcome::Command), Response::with_reply));
        }
        // Hooks do not see the new command, so they cannot pass one round for ever.
        CommandVerdict::Rewrite { name, args, .. } => {
            let known = Invocation::parse(&services.hooks, &occasion.profile, &format!("/{name}"))
                .map(|it| it.name);
            call = match permit(
                services,
                sender,
                &Invocation {
                    name: known.unwrap_or(name),
                    args: &args,
                },
                &mut step,
            ) {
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
    let (job, message) = (&sender.request.job, &sender.request.job.original);
    let given = Invocation::parse(&services.hooks, &job.occasion.profile, message.text());
    if let Some(Invocation { name, args }) = given.filter(|it| it.name != PRESS_COMMAND) {
        let call = CommandCall::new(message.clone(), &name, args, sender.is_admin);
        services
            .hooks
            .judge_command(&job.occasion, call, false)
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
    let (job, message) = (&sender.request.job, &sender.request.message);
    let refusal = |outcome, notice| {
        Response::new(outcome).saying(SendKind::Notice, about(services, notice, name))
    };
    let is_for_us =
        message.source().chat_type() == ChatType::Dm || message.addressee() == Addressee::Bot;
    Err(Box::new(
        match catalog::listed(services, &job.occasion.profile)
            .iter()
            .find(|command| command.name == *name)
        {
            Some(command) if command.is_open_to(services, message.source(), sender.is_admin) => {
                return Ok(CommandCall::new(
                    message.clone(),
                    name,
                    args,
                    sender.is_admin,
                ));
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
        },
    ))
}

async fn perform(services: &Arc<Services>, sender: &Authorized, call: &CommandCall) -> Decision {
    let job = &sender.request.job;
    let done =
        |text| Response::new(Outcome::Command).with_reply(Reply::plain(text).into_fixed_text());
    Ok(match call.name() {
        "new" => stop::new_session(services, job, sender.is_admin).await?,
        "stop" => stop::stop(services, job, sender.is_admin).await?,
        "pause" => done(pause::pause(services, call.message(), call.args()).await?),
        "status" => done(info::status(services, job).await?),
        "usage" => done(info::usage(services, job).await?),
        "compress" => compress::compress(services, &sender.request).await?,
        // One that a prompt was waiting for has not come this far.
        "approve" if !matches!(call.args(), "" | "all" | "session" | "always") => {
            done(services.settings.notices.fill(Notice::ApproveUsage, &[]))
        }
        "approve" | "deny" => done(
            services
                .settings
                .notices
                .fill(Notice::NothingToApprove, &[]),
        ),
        "whoami" => done(info::whoami(services, sender)),
        "help" => done(info::help(services, sender)),
        name => match services
            .hooks
            .run_command(&job.occasion, call.clone())
            .await
        {
            Ok(reply) => reply
                .into_iter()
                .fold(Response::new(Outcome::Command), Response::with_reply),
            Err(_) => Response::new(Outcome::Failed).saying(
                SendKind::Error,
                about(services, Notice::CommandFailed, name),
            ),
        },
    })
}

fn about(services: &Services, notice: Notice, command: &str) -> Reply {
    services
        .settings
        .notices
        .say(notice, &[("command", &command)])
}
