//! Gathers a writer's jobs into groups, and keeps those that must outlast an outage.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::job::{Job, Retry};
use super::{QUEUE, RETRY_GAP};
use crate::{Result, StoreError};

const MAX_GROUP: usize = 512;
/// How often a writer that has jobs to retry looks for new ones.
const LOOK_GAP: Duration = Duration::from_millis(10);

/// Takes jobs from a queue in groups. All the jobs that are waiting share one transaction, and so
/// one disk sync.
pub(crate) struct Groups {
    pub(crate) queue: mpsc::Receiver<Job>,
    /// Jobs that join the next group, but never start one.
    riders: Option<mpsc::Receiver<Job>>,
    /// Jobs whose transaction is known not to have committed, so that a retry cannot apply them
    /// twice. They lead the next group.
    kept: Vec<Job>,
    /// How many jobs have found no room there.
    dropped: u64,
    has_ended: bool,
}

impl Groups {
    pub(crate) fn new(queue: mpsc::Receiver<Job>) -> Self {
        Self {
            queue,
            riders: None,
            kept: Vec::new(),
            dropped: 0,
            has_ended: false,
        }
    }

    pub(crate) fn with_riders(queue: mpsc::Receiver<Job>, riders: mpsc::Receiver<Job>) -> Self {
        Self {
            riders: Some(riders),
            ..Self::new(queue)
        }
    }

    /// Tells each job's caller how the commit has ended, or keeps the job for another attempt.
    pub(crate) fn settle(&mut self, group: Vec<Job>, commit: &Result<()>) {
        for mut job in group {
            match commit {
                Err(StoreError::Unavailable(_)) if job.retry != Retry::Never => self.keep(job),
                Err(StoreError::Fenced) if job.retry == Retry::AfterOutageOrFence => {
                    job.node = None;
                    self.keep(job);
                }
                _ => job.work.settle(commit.clone()),
            }
        }
    }

    fn keep(&mut self, job: Job) {
        if self.kept.len() < QUEUE {
            self.kept.push(job);
            return;
        }
        self.dropped += 1;
        if self.dropped.is_power_of_two() {
            tracing::warn!(
                dropped = self.dropped,
                "too much waits for the store, so token counts and events inside turns are dropped"
            );
        }
    }

    /// Blocks until there are new jobs, or it is time to retry the kept ones.
    fn wait(&mut self) -> Vec<Job> {
        let began = Instant::now();
        while !self.kept.is_empty() && self.queue.is_empty() && !self.queue.is_closed() {
            if began.elapsed() >= RETRY_GAP {
                return Vec::new();
            }
            sleep(LOOK_GAP);
        }
        let mut jobs = Vec::new();
        self.has_ended = self.queue.blocking_recv_many(&mut jobs, MAX_GROUP) == 0;
        jobs
    }
}

impl Iterator for Groups {
    type Item = Vec<Job>;

    /// Blocks until there is a group. When the queue is closed, what is left gets one last attempt.
    fn next(&mut self) -> Option<Vec<Job>> {
        if self.has_ended {
            if !self.kept.is_empty() {
                let count = std::mem::take(&mut self.kept).len();
                tracing::warn!("token counts and events that could not be stored: {count}");
            }
            return None;
        }
        let mut waiting = self.wait();
        let mut group = std::mem::take(&mut self.kept);
        if let Some(riders) = &mut self.riders {
            while group.len() < QUEUE
                && let Ok(job) = riders.try_recv()
            {
                group.push(job);
            }
        }
        group.append(&mut waiting);
        (!group.is_empty()).then_some(group)
    }
}

/// Logs an outage when it begins and when it ends, and not at each failed commit.
#[derive(Default)]
pub(crate) struct OutageLog {
    pub(crate) is_down: bool,
}

impl OutageLog {
    pub(crate) fn note(&mut self, commit: &Result<()>) {
        match commit {
            Err(error) if !self.is_down => tracing::error!("{error}"),
            Ok(()) if self.is_down => tracing::info!("the store writes again"),
            _ => {}
        }
        self.is_down = commit.is_err();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::Connection;

    fn job(retry: Retry) -> Job {
        let (mut job, _) = Job::new(|_: &Connection| Ok(()));
        job.retry = retry;
        job.node = Some(1);
        job
    }

    #[test]
    fn an_outage_keeps_a_bounded_number_of_jobs_until_they_commit() {
        let (writes, queue) = mpsc::channel(1);
        let mut groups = Groups::new(queue);
        let mut group = vec![job(Retry::Never)];
        group.resize_with(QUEUE + 10, || job(Retry::AfterOutage));
        groups.settle(group, &Err(StoreError::Unavailable("full".into())));

        let again = groups.next().unwrap();
        assert_eq!(again.len(), QUEUE);
        assert!(again.iter().all(|job| job.retry == Retry::AfterOutage));
        groups.settle(again, &Ok(()));
        drop(writes);
        assert!(groups.next().is_none());
    }

    #[test]
    fn only_a_cost_outlasts_a_lease_and_nothing_that_may_have_committed_runs_again() {
        let (_writes, queue) = mpsc::channel(1);
        let mut groups = Groups::new(queue);
        let both = || vec![job(Retry::AfterOutage), job(Retry::AfterOutageOrFence)];
        groups.settle(both(), &Err(StoreError::Refused("not known".into())));
        groups.settle(both(), &Err(StoreError::Fenced));
        let nodes: Vec<_> = groups.next().unwrap().iter().map(|job| job.node).collect();
        assert_eq!(nodes, [None]);
    }
}
