//! The keys that the console handles in its own way.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::history::History;
use rustyline::{
    Cmd, ConditionalEventHandler, Editor, Event, EventContext, EventHandler, Helper, KeyCode,
    KeyEvent, Modifiers, Movement, RepeatCount,
};

use super::screen::Screen;

const BEGIN_BRACKETED_PASTE: &str = "\x1b[?2004h";
const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
const CLEAR_LINE: &str = "\r\x1b[K";
/// A signal may reach another thread first, so this one runs on for a moment.
const TIME_TO_STOP: Duration = Duration::from_millis(200);

/// `modes` are the terminal's from before the editor began.
pub(super) fn bind<H: Helper, I: History>(
    editor: &mut Editor<H, I>,
    screen: &Arc<Screen>,
    modes: &Termios,
) {
    let clear_first = Box::new(ClearFirst(screen.clone()));
    let suspend = Box::new(Suspend(modes.clone()));
    let guard = Box::new(GuardPassword(screen.clone()));
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    editor.bind_sequence(KeyEvent::ctrl('C'), EventHandler::Conditional(clear_first));
    editor.bind_sequence(KeyEvent::ctrl('Z'), EventHandler::Conditional(suspend));
    editor.bind_sequence(Event::Any, EventHandler::Conditional(guard));
}

/// Gives the terminal back, even in the middle of a line.
pub(super) fn leave_raw_mode(modes: &Termios) {
    switch_terminal(modes, END_BRACKETED_PASTE);
}

/// It ignores errors, because a terminal that has gone needs nothing more.
fn switch_terminal(modes: &Termios, paste_mode: &str) {
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
    let mut output = io::stdout();
    let _ = write!(output, "{paste_mode}{CLEAR_LINE}");
    let _ = output.flush();
}

/// Makes Ctrl-C clear a line that has been begun, as in a shell.
struct ClearFirst(Arc<Screen>);

impl ConditionalEventHandler for ClearFirst {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let clears = !context.line().is_empty() && !self.0.wants_password();
        clears.then_some(Cmd::Kill(Movement::WholeBuffer))
    }
}

/// Handles Ctrl-Z. The editor's own way assumes one thread, and would put the terminal back into
/// raw mode before the process has stopped.
struct Suspend(Termios);

impl ConditionalEventHandler for Suspend {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        let raw = tcgetattr(io::stdin()).ok()?;
        leave_raw_mode(&self.0);
        if kill_current_process_group(Signal::TSTP).is_ok() {
            std::thread::sleep(TIME_TO_STOP);
        }
        switch_terminal(&raw, BEGIN_BRACKETED_PASTE);
        Some(Cmd::Repaint)
    }
}

/// While a password is typed, allows only the keys that can neither show it nor keep a copy. A
/// search of the history shows what is typed, and text that is cut can be pasted into a message.
struct GuardPassword(Arc<Screen>);

impl ConditionalEventHandler for GuardPassword {
    fn handle(
        &self,
        event: &Event,
        _: RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        if !self.0.wants_password() {
            return None;
        }
        match event.get(0)? {
            KeyEvent(KeyCode::Char('U'), Modifiers::CTRL) => {
                let length = context.line().len().try_into().unwrap_or(RepeatCount::MAX);
                Some(Cmd::Kill(Movement::BackwardChar(length)))
            }
            KeyEvent(KeyCode::Char(_), Modifiers::NONE)
            | KeyEvent(KeyCode::Char('D' | 'H' | 'J' | 'M'), Modifiers::CTRL)
            | KeyEvent(
                KeyCode::Backspace | KeyCode::Enter | KeyCode::BracketedPasteStart,
                Modifiers::NONE,
            ) => None,
            _ => Some(Cmd::Noop),
        }
    }
}
