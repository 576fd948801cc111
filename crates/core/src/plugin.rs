//! The [`Plugin`] trait, and the hooks for messages, commands and sessions.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::registered::{Callback, PluginCommand, Registered};
use crate::{
    Admission, BoxError, ButtonPress, CommandCall, CommandVerdict, Context, Dispatch,
    MessageChange, MessageEvent, Reply, SendEvent, SendVerdict, Session, SessionFinalize,
    SessionReset, Startup, Timer, TurnEnd, TurnStart, UserErase,
};

/// What a hook returns. An error counts as a failure of the hook, as does a panic or a missed
/// deadline. The plugin's `fail_closed` setting decides what happens then.
pub type HookResult<T = ()> = Result<T, BoxError>;

/// A named set of hooks and commands. [`plugin_fn`] makes one from a closure.
pub trait Plugin: Send + Sync + 'static {
    /// The name by which the config file, the logs and `lanegate why` know it.
    fn name(&self) -> &str;

    /// Adds its hooks. This runs once for each profile that enables the plugin, and for
    /// `lanegate check`, so it should start no work. An error stops the gateway from starting.
    fn register(&self, hooks: &mut Hooks) -> HookResult;
}

/// A plugin whose [`register`](Plugin::register) is a closure.
///
/// ```
/// use lanegate_core::{Admission, plugin_fn};
///
/// let tickets = plugin_fn("tickets", |hooks| {
///     hooks.post_gateway_admission(|message, ctx| async move {
///         let Some(problem) = message.text().strip_prefix("ticket:") else {
///             return Ok(Admission::Pass);
///         };
///         ctx.state().set(&format!("ticket/{}", message.inbox_id()), problem, None).await?;
///         Ok(Admission::reply("Filed."))
///     });
///     Ok(())
/// });
/// ```
pub fn plugin_fn<F>(name: &str, register: F) -> impl Plugin + use<F>
where
    F: Fn(&mut Hooks) -> HookResult + Send + Sync + 'static,
{
    struct FromFn<F>(String, F);

    impl<F: Fn(&mut Hooks) -> HookResult + Send + Sync + 'static> Plugin for FromFn<F> {
        fn name(&self) -> &str {
            &self.0
        }

        fn register(&self, hooks: &mut Hooks) -> HookResult {
            (self.1)(hooks)
        }
    }

    FromFn(name.to_owned(), register)
}

/// Where a plugin adds its hooks, commands and tools, for one profile.
///
/// Each hook is an async closure that gets its event and a [`Context`]. A hook that *observes*
/// returns nothing, and cannot change what happens.
pub struct Hooks {
    pub(crate) profile: String,
    pub(crate) config: Value,
    pub(crate) registered: Registered,
}

fn named<E, V, F>(
    name: &str,
    hook: impl Fn(E, Context) -> F + Send + Sync + 'static,
) -> Callback<E, V>
where
    F: Future<Output = HookResult<V>> + Send + 'static,
{
    Callback {
        name: name.into(),
        call: Arc::new(move |event, context| Box::pin(hook(event, context))),
    }
}

impl Hooks {
    /// The profile that these hooks will serve, or `default`.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// Reads `[plugins.settings.NAME.config]`, which is an empty table when the file has none.
    ///
    /// ```
    /// # use lanegate_core::{HookResult, Hooks};
    /// #[derive(serde::Deserialize)]
    /// struct Config {
    ///     per_day: Option<u32>,
    /// }
    ///
    /// # fn register(hooks: &mut Hooks) -> HookResult {
    /// let per_day = hooks.config::<Config>()?.per_day.unwrap_or(50);
    /// # Ok(())
    /// # }
    /// ```
    pub fn config<T: DeserializeOwned>(&self) -> HookResult<T> {
        T::deserialize(&self.config).map_err(|error| format!("its config is wrong: {error}").into())
    }

    /// Runs for every message that is addressed to the bot, before access is checked. It may drop
    /// or rewrite the message.
    ///
    /// It also sees messages from strangers, commands, and messages that arrive during a turn.
    ///
    /// ```
    /// # use lanegate_core::{Dispatch, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.pre_gateway_dispatch(|message, _| async move {
    ///     Ok(match message.text() {
    ///         "start over" => Dispatch::rewrite("/new"),
    ///         text if text.contains("free crypto") => Dispatch::skip("spam"),
    ///         _ => Dispatch::Abstain,
    ///     })
    /// });
    /// # }
    /// ```
    pub fn pre_gateway_dispatch<F>(
        &mut self,
        hook: impl Fn(MessageEvent, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Dispatch>> + Send + 'static,
    {
        self.registered
            .pre_gateway_dispatch
            .push(named("pre_gateway_dispatch", hook));
    }

    /// Runs for each allowed message just before the agent would, and may handle it instead. The
    /// messages of one session reach it one at a time. [`plugin_fn`] has an example.
    pub fn post_gateway_admission<F>(
        &mut self,
        hook: impl Fn(MessageEvent, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Admission>> + Send + 'static,
    {
        self.registered
            .post_gateway_admission
            .push(named("post_gateway_admission", hook));
    }

    /// Runs for all text before it enters the outbox, and may rewrite or drop it. It does not run
    /// for messages that are sent from inside this hook.
    ///
    /// ```
    /// # use lanegate_core::{Hooks, SendVerdict};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.pre_gateway_send(|send, _| async move {
    ///     Ok(SendVerdict::rewrite(send.text().replace("corp.internal", "example.org")))
    /// });
    /// # }
    /// ```
    pub fn pre_gateway_send<F>(
        &mut self,
        hook: impl Fn(SendEvent, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<SendVerdict>> + Send + 'static,
    {
        self.registered
            .pre_gateway_send
            .push(named("pre_gateway_send", hook));
    }

    /// Runs when a session ends, and when the gateway stops. A reply goes to the session's chat,
    /// and is not added to the transcript.
    ///
    /// ```
    /// # use lanegate_core::Hooks;
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.on_session_finalize(|ending, _| async move {
    ///     let turns = ending.session().turns();
    ///     if !ending.is_final() {
    ///         return Ok(None);
    ///     }
    ///     Ok(Some(format!("Closed after {turns} turns.").into()))
    /// });
    /// # }
    /// ```
    pub fn on_session_finalize<F>(
        &mut self,
        hook: impl Fn(SessionFinalize, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<Option<Reply>>> + Send + 'static,
    {
        self.registered
            .on_session_finalize
            .push(named("on_session_finalize", hook));
    }

    /// Runs before the command `name`, or before every command if `name` is `*`. It runs only if
    /// the sender may use the command.
    ///
    /// It has 1 s to decide, and then the command runs. For `/stop` it only observes.
    ///
    /// ```
    /// # use lanegate_core::{CommandVerdict, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// hooks.on_command("new", |call, _| async move {
    ///     Ok(if call.is_admin() { CommandVerdict::Allow } else { CommandVerdict::deny(None) })
    /// });
    /// # }
    /// ```
    pub fn on_command<F>(
        &mut self,
        name: &str,
        hook: impl Fn(CommandCall, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult<CommandVerdict>> + Send + 'static,
    {
        self.registered
            .on_command
            .push(named(&format!("command:{name}"), hook));
    }

    /// Handles the presses of this plugin's [buttons](crate::Button). A reply goes to the chat or
    /// thread of the press. It does not wait for a running turn. If it fails, the buttons can be
    /// pressed again.
    pub fn on_button<F>(&mut self, hook: impl Fn(ButtonPress, Context) -> F + Send + Sync + 'static)
    where
        F: Future<Output = HookResult<Option<Reply>>> + Send + 'static,
    {
        self.registered.on_button.push(named("on_button", hook));
    }

    /// Observes allowed users' reactions, and edits and deletions of the messages that they wrote
    /// to the bot.
    pub fn on_message_change<F>(
        &mut self,
        hook: impl Fn(MessageChange, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_message_change
            .push(named("on_message_change", hook));
    }

    /// Observes the start of every turn.
    pub fn on_turn_start<F>(
        &mut self,
        hook: impl Fn(TurnStart, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_turn_start
            .push(named("on_turn_start", hook));
    }

    /// Observes the final end of a session, after that has been stored.
    pub fn on_session_close<F>(
        &mut self,
        hook: impl Fn(SessionFinalize, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_session_close
            .push(named("on_session_close", hook));
    }

    /// Observes a conversation's first admitted message.
    pub fn on_session_start<F>(
        &mut self,
        hook: impl Fn(Session, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_session_start
            .push(named("on_session_start", hook));
    }

    /// Observes the end of every turn. The name is Hermes's; for the end of a session, see
    /// [`on_session_finalize`](Self::on_session_finalize).
    pub fn on_session_end<F>(
        &mut self,
        hook: impl Fn(TurnEnd, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_session_end
            .push(named("on_session_end", hook));
    }

    /// Observes `/new`, after the old session is finalized.
    pub fn on_session_reset<F>(
        &mut self,
        hook: impl Fn(SessionReset, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_session_reset
            .push(named("on_session_reset", hook));
    }

    /// Observes each message that is refused because its sender has no access.
    pub fn on_unauthorized<F>(
        &mut self,
        hook: impl Fn(MessageEvent, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_unauthorized
            .push(named("on_unauthorized", hook));
    }

    /// Runs when the gateway or a console starts. Use it to resume work that the plugin has stored.
    pub fn on_startup<F>(&mut self, hook: impl Fn(Startup, Context) -> F + Send + Sync + 'static)
    where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.on_startup.push(named("on_startup", hook));
    }

    /// Runs when one of this plugin's timers is due. [`Context::set_timer`] has an example.
    ///
    /// Timers fire one at a time, in the order of their times. If the hook fails, or the process
    /// ends meanwhile, the timer fires again with the same [id](Timer::id).
    pub fn on_timer<F>(&mut self, hook: impl Fn(Timer, Context) -> F + Send + Sync + 'static)
    where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered.on_timer.push(named("on_timer", hook));
    }

    /// Runs when `lanegate users erase` erases a person. Delete what the plugin has stored about
    /// them. If it fails, the command says so, and can be run again.
    pub fn on_user_erase<F>(
        &mut self,
        hook: impl Fn(UserErase, Context) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = HookResult> + Send + 'static,
    {
        self.registered
            .on_user_erase
            .push(named("on_user_erase", hook));
    }

    /// Adds the chat command `/name`, also written `!name`. A name has up to 32 lower-case letters,
    /// digits, `_` and `-`. The command does not wait for a running turn.
    ///
    /// ```
    /// # use lanegate_core::{CommandCall, Context, Hooks};
    /// # fn register(hooks: &mut Hooks) {
    /// let set_topic = |call: CommandCall, ctx: Context| async move {
    ///     ctx.state().set("topic", call.args(), None).await?;
    ///     Ok(Some("Noted.".into()))
    /// };
    /// hooks.command("topic", "Set today's topic", set_topic).admin_only();
    /// # }
    /// ```
    pub fn command<F>(
        &mut self,
        name: &str,
        description: &str,
        handler: impl Fn(CommandCall, Context) -> F + Send + Sync + 'static,
    ) -> CommandOptions<'_>
    where
        F: Future<Output = HookResult<Option<Reply>>> + Send + 'static,
    {
        CommandOptions(self.registered.commands.push_mut(PluginCommand {
            name: name.to_owned(),
            description: description.to_owned(),
            admin_only: false,
            handler: named("command", handler),
        }))
    }
}

/// Further settings of a command that was just added.
pub struct CommandOptions<'a>(&'a mut PluginCommand);

impl CommandOptions<'_> {
    /// Allows only admins to use the command.
    pub fn admin_only(&mut self) -> &mut Self {
        self.0.admin_only = true;
        self
    }
}

/// For the gateway's own crates. This is not stable API.
#[doc(hidden)]
impl Hooks {
    pub fn collect_from(
        plugin: &dyn Plugin,
        profile: &str,
        config: serde_json::Value,
    ) -> HookResult<Registered> {
        let mut hooks = Self {
            profile: profile.to_owned(),
            config,
            registered: Registered::default(),
        };
        plugin.register(&mut hooks)?;
        Ok(hooks.registered)
    }
}
