//! Background tasks that look at other clusters, so that no slow cluster holds up a pass.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::task::JoinSet;

/// One task for each subject that the last pass asked about.
pub(super) struct Observers<Subject, News> {
    changed: Arc<Notify>,
    running: Mutex<HashMap<Subject, Observer<News>>>,
}

struct Observer<News> {
    latest: Arc<Mutex<Option<News>>>,
    asked: bool,
    _task: JoinSet<()>,
}

/// A task's way to tell what it sees.
pub(super) struct Reporter<News> {
    latest: Arc<Mutex<Option<News>>>,
    changed: Arc<Notify>,
}

impl<Subject: Eq + Hash, News: Clone> Observers<Subject, News> {
    pub(super) fn new(changed: &Arc<Notify>) -> Self {
        Self { changed: Arc::clone(changed), running: Mutex::default() }
    }

    /// The latest news of `subject`. The first call starts `observe`, and gets none.
    pub(super) fn ask<F>(
        &self,
        subject: Subject,
        observe: impl FnOnce(Reporter<News>) -> F,
    ) -> Option<News>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut running = self.running.lock().unwrap();
        let observer = running.entry(subject).or_insert_with(|| {
            let (latest, mut task) = (Arc::default(), JoinSet::new());
            task.spawn(observe(Reporter {
                latest: Arc::clone(&latest),
                changed: Arc::clone(&self.changed),
            }));
            Observer { latest, asked: true, _task: task }
        });
        observer.asked = true;
        observer.latest.lock().unwrap().clone()
    }

    /// Stops the tasks that nobody has asked since the last call.
    pub(super) fn retire(&self) {
        self.running.lock().unwrap().retain(|_, observer| std::mem::take(&mut observer.asked));
    }
}

impl<News: PartialEq> Reporter<News> {
    pub(super) fn tell(&self, news: News) {
        let mut latest = self.latest.lock().unwrap();
        if latest.as_ref() != Some(&news) {
            *latest = Some(news);
            self.changed.notify_one();
        }
    }
}
