//! Puts a turn's pictures and tool calls beside its prompt, so that later turns remember them.

use lanegate_core::TurnHook;
use lanegate_core::memory::Memory;

use crate::request::Job;

/// Adds what the current round has seen to the turn's log, which the final commit stores. Returns
/// its tool calls alone, for the next round. It does nothing for a round that has been remembered.
pub(crate) fn remember(job: &Job, with_pictures: bool) -> Option<Memory> {
    let profile = job.services.settings.profile(&job.hook_context.profile);
    let (mut memory, later_prompt) = {
        let journal = job.journal.lock();
        let begun = journal.begun.as_ref()?;
        let mut files = Vec::new();
        if with_pictures && begun.round == 0 {
            files.extend(begun.message.all_attachments());
        }
        let memory = profile.agent.memory_of(&files, &journal.steps);
        (memory, (begun.round > 0).then(|| begun.asked.clone()))
    };
    if memory.is_empty() {
        return None;
    }

    // The hook may have taken something out of the words before a tool call.
    let hooks = &job.services.hooks;
    if hooks.has_turn_hook(&profile.name, TurnHook::TransformLlmOutput) {
        memory.forget_words();
    }

    let entries = &mut job.notes.lock().turn_log.entries;
    // Of a turn's entries, only its first prompt has a context.
    let prompt = entries.iter().rposition(|entry| match &later_prompt {
        Some(later_prompt) => entry == later_prompt,
        None => entry.context().is_some(),
    })?;
    if entries[prompt].memory().is_some() {
        return None;
    }
    if !memory.steps.is_empty() {
        memory.covers = entries.len() - prompt - 1;
    }
    // This is half of the budget for all turns, so one turn alone never causes a compaction.
    memory.shorten(profile.history_chars);
    let steps = memory.steps.clone();
    entries[prompt].set_memory(Some(memory));
    Some(Memory {
        steps,
        ..Memory::default()
    })
}
