//! The agent: keeps a tunnel to each hub, and connects the streams that arrive to its targets.

mod dial;
mod keyring;
mod membership;
mod session;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::time::Duration;

use rustls::pki_types::ServerName;
use seedgate_core::spec::Target;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::files::{BadFile, CA, CERTIFICATE, Files};
use crate::link::Tally;
use crate::metrics::{Outcomes, Page};
pub use dial::{BadProxy, HttpProxy};
use keyring::Keyring;
use membership::{Greeting, Presence};

/// The most hubs that an agent meets, whatever it is told.
const MAX_HUBS: u8 = 8;

/// Pauses between dials grow from the first to the longest. Each is cut by up to half at random,
/// so that the agents of a hub that has died don't all come back at once.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE_ALONE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE_CONNECTED: Duration = Duration::from_secs(15);

/// Whom an agent dials.
#[derive(Clone)]
pub struct AgentSettings {
    /// The address that leads to the hubs.
    pub hub: Target,
    /// The name to ask for, and to expect in a hub's certificate.
    pub server_name: ServerName<'static>,
    /// A proxy to reach the hubs through.
    pub http_proxy: Option<HttpProxy>,
    /// Addresses of one service. Each stream goes to one that accepts, and to nothing else.
    pub targets: Vec<Target>,
}

/// An agent. Dropping it cuts its tunnels.
pub struct Agent {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    settings: AgentSettings,
    keyring: watch::Sender<Keyring>,
    /// The hubs that have a tunnel.
    hubs: watch::Sender<HashMap<u64, Presence>>,
    wanted: AtomicU8,
    /// The target that accepted last.
    favourite: AtomicUsize,
    /// Which targets failed when they were last dialled, so that each outage is logged once.
    down: Vec<AtomicBool>,
    streams: Tally,
    dials: Outcomes,
    outcomes: Outcomes,
    ends: Outcomes,
    leaving: CancellationToken,
    stop: CancellationToken,
}

impl Agent {
    /// Starts to dial. It needs a runtime.
    pub fn start(settings: AgentSettings, files: Files) -> Result<Self, BadFile> {
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            down: settings.targets.iter().map(|_| AtomicBool::new(false)).collect(),
            settings,
            keyring: watch::Sender::new(Keyring::read(files)?),
            hubs: watch::Sender::default(),
            wanted: AtomicU8::new(1),
            favourite: AtomicUsize::new(0),
            streams: Tally::default(),
            dials: Outcomes::default(),
            outcomes: Outcomes::default(),
            ends: Outcomes::default(),
            leaving: stop.child_token(),
            stop: stop.clone(),
        });
        tokio::spawn(
            shared.leaving.clone().run_until_cancelled_owned(meet_hubs(Arc::clone(&shared))),
        );
        Ok(Self { shared, _stop: stop.drop_guard() })
    }

    /// Uses these files for new tunnels, unless they are bad or undo a renewal.
    pub fn configure(&self, files: Files) -> Result<(), BadFile> {
        let given = Keyring::read(files)?;
        self.shared.keyring.send_if_modified(|present| {
            let news = !given.is_behind(present) && given.files != present.files;
            if news {
                *present = given;
            }
            news
        });
        Ok(())
    }

    /// Waits until the agent has a newer certificate or other CAs than `stored`, and returns those
    /// two files. Store them, or a restart will fall back on a certificate that expires.
    pub async fn renewal(&self, stored: &Files) -> Files {
        let mut keyring = self.shared.keyring.subscribe();
        let renewable = [CERTIFICATE, CA];
        let differs = |keyring: &Keyring| {
            renewable.iter().any(|&name| keyring.files.get(name) != stored.get(name))
        };
        let mut files =
            keyring.wait_for(differs).await.expect("the agent holds the sender").files.clone();
        files.retain(|name, _| renewable.contains(&name.as_str()));
        files
    }

    /// The number of hubs that it has a tunnel to.
    pub fn hubs(&self) -> usize {
        self.shared.hubs.borrow().len()
    }

    /// Dials no more, and has the hubs open no new streams. Each tunnel ends with its last stream.
    pub fn leave(&self) {
        self.shared.leaving.cancel();
    }

    /// The number of connections to the targets.
    pub fn connections(&self) -> usize {
        self.shared.streams.count()
    }

    /// The agent's metrics, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        let expires = self.shared.keyring.borrow().credentials.expires;
        let mut page = Page::new("seedgate_agent");
        page.gauge(
            "certificate_expiry_timestamp_seconds",
            "When the agent's certificate expires",
            expires,
        );
        page.gauge("hubs", "Hubs with a tunnel", self.hubs() as i64);
        page.counters("dials", "Attempts to reach a hub", self.shared.dials.samples(Vec::new()));
        page.gauge(
            "open_connections",
            "Open connections to the targets",
            self.connections() as i64,
        );
        page.counters(
            "connections",
            "Streams that hubs have asked for",
            self.shared.outcomes.samples(Vec::new()),
        );
        let ends = self.shared.ends.samples(Vec::new());
        page.counters("closed_connections", "How opened connections have ended", ends);
        page.text()
    }
}

/// All hubs are behind one address, so meeting each is a matter of dialling until it has happened.
async fn meet_hubs(shared: Arc<Shared>) {
    let mut hubs = shared.hubs.subscribe();
    let sound = |hubs: &HashMap<u64, Presence>| {
        hubs.values().filter(|presence| presence.is_sound()).count()
    };
    let (mut pause, mut complaint) = (FIRST_PAUSE, None);
    loop {
        let (greeted, greeting) = oneshot::channel();
        tokio::spawn(
            shared
                .stop
                .clone()
                .run_until_cancelled_owned(session::run(Arc::clone(&shared), greeted)),
        );
        let greeting = greeting.await.unwrap_or_else(|_| Greeting::Failed("stopped".into()));
        shared.dials.count(greeting.outcome());
        match greeting {
            Greeting::New => (pause, complaint) = (FIRST_PAUSE, None),
            Greeting::Duplicate => pause = pause.mul_f64(1.25),
            Greeting::Failed(cause) => {
                if complaint.as_ref() != Some(&cause) {
                    tracing::warn!(hub = %shared.settings.hub, cause, "cannot open a tunnel");
                }
                (pause, complaint) = (pause * 2, Some(cause));
            }
        }

        let had = sound(&hubs.borrow());
        pause = pause.min(if had == 0 { LONGEST_PAUSE_ALONE } else { LONGEST_PAUSE_CONNECTED });
        // The loss of a hub ends a long pause.
        if timeout(jitter(pause), hubs.wait_for(|hubs| sound(hubs) < had)).await.is_ok() {
            pause = FIRST_PAUSE;
            sleep(jitter(pause)).await;
        }
        let short = |hubs: &HashMap<u64, Presence>| {
            sound(hubs) < shared.wanted.load(Ordering::Relaxed).into()
        };
        if !short(&hubs.borrow()) {
            drop(hubs.wait_for(short).await);
            pause = FIRST_PAUSE;
            sleep(jitter(pause)).await;
        }
    }
}

fn jitter(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}
