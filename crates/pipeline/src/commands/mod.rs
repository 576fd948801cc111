//! Chat commands: who may use which, and the way to each.

mod info;
mod parse;
mod pause;
mod stop;

use lanegate_core::internal::{self, DEFAULT_PROFILE};
use lanegate_core::{Addressee, ChatType, CommandInfo, Outcome, Reply, SendKind};
use lanegate_hooks::OpenStep;

pub(crate) use self::parse::{Invocation, builtin, is_stop};
use crate::request::Authorized;
use crate::stage::Decision;
use crate::{Notice, Response, Services};

/// The names that no plugin may take.
pub const BUILTIN_COMMANDS: &[&str] = &["new", "reset", "stop", "status", "whoami", "pause", "help", "start"];

struct Listed<'a> {
    name: &'a str,
    description: &'a str,
    admin_only: bool,
}

/// Every command of a profile, without aliases.
fn listed<'a>(services: &'a Services, profile: &str) -> Vec<Listed<'a>> {
    let builtins = [
        ("new", Notice::HelpNew),
        ("stop", Notice::HelpStop),
        ("status", Notice::HelpStatus),
        ("whoami", Notice::HelpWhoami),
        ("pause", Notice::HelpPause),
        ("help", Notice::HelpHelp),
    ]
    .map(|(name, help)| Listed {
        name,
        description: services.settings.notices.text(help),
        admin_only: name == "pause",
    });
    let plugins = services.hooks.commands(profile);
    let plugins =
        plugins.map(|it| Listed { name: &it.name, description: &it.description, admin_only: it.admin_only });
    builtins.into_iter().chain(plugins).collect()
}

/// What a platform's menu offers to everyone.
pub fn menu(services: &Services) -> Vec<CommandInfo> {
    let open = listed(services, DEFAULT_PROFILE).into_iter().filter(|command| !command.admin_only);
    open.map(|command| internal::command_info(command.name, command.description)).collect()
}

fn may_use(services: &Services, sender: &Authorized, command: &Listed) -> bool {
    let open = &services.settings.policy(sender.request.message.source().account()).user_commands;
    let is_open = open.contains(command.name) || (command.name == "new" && open.contains("reset"));
    sender.is_admin || matches!(command.name, "help" | "whoami") || (is_open && !command.admin_only)
}

pub(crate) async fn run(
    services: &Services,
    sender: &Authorized,
    Invocation { name, args }: Invocation<'_>,
    mut step: OpenStep,
) -> Decision {
    let (job, message) = (&sender.request.job, &sender.request.message);
    let about = |notice| services.settings.notices.say(notice, &[("command", &name)]);

    let Some(command) =
        listed(services, &job.occasion.profile).into_iter().find(|command| command.name == name)
    else {
        // In a group, a bare command that we do not know is another bot's.
        if message.source().chat_type() != ChatType::Dm && internal::addressee(message) != Addressee::Bot {
            step.end("another bot's command");
            return Ok(Response::new(Outcome::NotMentioned));
        }
        step.end_with("unknown command", format_args!("/{name}"));
        return Ok(Response::new(Outcome::Command).saying(SendKind::Notice, about(Notice::UnknownCommand)));
    };
    if !may_use(services, sender, &command) {
        step.end_with("denied", format_args!("/{name} is for admins"));
        return Ok(
            Response::new(Outcome::Unauthorized).saying(SendKind::Notice, about(Notice::CommandForbidden))
        );
    }

    let response = match command.name {
        "new" => stop::new_session(services, job).await?,
        "stop" => done(stop::stop(services, job).await?),
        "pause" => done(pause::pause(services, message, args).await?),
        "status" => done(info::status(services, job).await?),
        "whoami" => done(info::whoami(services, sender)),
        "help" => done(info::help(services, sender)),
        _ => {
            let call = internal::command_call(message.clone(), args.to_owned(), sender.is_admin);
            match services.hooks.run_command(&job.occasion, &name, call).await {
                Ok(reply) => reply.into_iter().fold(Response::new(Outcome::Command), Response::with_reply),
                Err(_) => {
                    Response::new(Outcome::Failed).saying(SendKind::Error, about(Notice::CommandFailed))
                }
            }
        }
    };
    step.end_with("command", format_args!("/{name}"));
    Ok(response)
}

fn done(text: String) -> Response {
    Response::new(Outcome::Command).with_reply(Reply::plain(text))
}
