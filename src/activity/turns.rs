//! Admission: which statements may be at work, and which of those that wait is next.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::error::{Error, Kind, Result};
use crate::metrics::{Counted, METRICS};

/// What a statement is expected to be. A short one has spare turns, and its threads come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Length {
    Short,
    Long,
}

/// What a statement asks for.
#[derive(Clone)]
pub struct Claim {
    pub user: Arc<str>,
    /// What the user's roles allow.
    pub most_turns: Option<usize>,
    pub length: Length,
}

/// A statement that is back from waiting for its client goes to the front, and is never refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    New,
    Returning,
}

struct Waiter {
    number: u64,
    claim: Claim,
    arrival: Arrival,
    answer: oneshot::Sender<Result<Turn>>,
}

#[derive(Default)]
struct Queue {
    by_user: HashMap<Arc<str>, usize>,
    held: usize,
    held_long: usize,
    waiting: VecDeque<Waiter>,
    last_number: u64,
}

impl Queue {
    fn held_by(&self, user: &str) -> usize {
        self.by_user.get(user).copied().unwrap_or(0)
    }

    /// The newest waiter of the user with the most, if that has at least two more than `user`.
    fn surplus_waiter(&self, user: &str) -> Option<usize> {
        let mut counts = HashMap::<&str, usize>::new();
        for waiter in self.waiting.iter().filter(|waiter| waiter.arrival == Arrival::New) {
            *counts.entry(&waiter.claim.user).or_default() += 1;
        }
        let own = counts.get(user).copied().unwrap_or(0);
        let (greediest, _) =
            counts.into_iter().filter(|(_, count)| *count >= own + 2).max_by_key(|(_, count)| *count)?;
        self.waiting.iter().rposition(|waiter| *waiter.claim.user == *greediest)
    }
}

/// Who holds a turn on this replica, and who waits for one.
pub struct Turns {
    running: usize,
    queued: usize,
    state: Mutex<Queue>,
}

/// The right to be at work, until it is dropped.
pub struct Turn {
    pub claim: Claim,
    turns: Arc<Turns>,
    _counted: Counted,
}

/// Takes a waiter out of the queue when it stops waiting.
struct QueueEntry<'a> {
    turns: &'a Turns,
    number: u64,
    _counted: Counted,
}

impl Turns {
    pub fn new(running: usize, queued: usize) -> Arc<Self> {
        Arc::new(Self { running, queued, state: Mutex::default() })
    }

    fn may_start(&self, state: &Queue, claim: &Claim) -> bool {
        let own = state.held_by(&claim.user);
        let spare = self.running / 4;
        let is_short = claim.length == Length::Short;
        let has_room = state.held < self.running + spare && (is_short || state.held_long < self.running);
        // A turn is never taken away, so a user without any gets one more rather than wait for another's to end.
        let another_has_several = state.held > state.by_user.len();
        let is_owed = own == 0 && (is_short || another_has_several) && state.held < self.running + spare + spare.max(2);
        own < claim.most_turns.unwrap_or(usize::MAX) && (has_room || is_owed)
    }

    fn grant(self: &Arc<Self>, state: &mut Queue, claim: Claim) -> Turn {
        *state.by_user.entry(claim.user.clone()).or_default() += 1;
        state.held += 1;
        state.held_long += usize::from(claim.length == Length::Long);
        Turn { claim, turns: self.clone(), _counted: Counted::new(&METRICS.running) }
    }

    fn overloaded(&self) -> Error {
        let message = format!("the server is busy: the queue is at limits.queued ({}); try again later", self.queued);
        Error::new(Kind::Overloaded, message)
    }

    pub async fn take(self: &Arc<Self>, claim: Claim, arrival: Arrival) -> Result<Turn> {
        let (answer, answered) = oneshot::channel();
        let _place = {
            let state = &mut *self.state.lock();
            if self.may_start(state, &claim) {
                return Ok(self.grant(state, claim));
            }
            if arrival == Arrival::New && state.waiting.len() >= self.queued {
                let surplus = state.surplus_waiter(&claim.user).and_then(|position| state.waiting.remove(position));
                drop(surplus.ok_or_else(|| self.overloaded())?.answer.send(Err(self.overloaded())));
            }
            state.last_number += 1;
            let waiter = Waiter { number: state.last_number, claim, arrival, answer };
            match arrival {
                Arrival::New => state.waiting.push_back(waiter),
                Arrival::Returning => state.waiting.push_front(waiter),
            }
            QueueEntry { turns: self, number: state.last_number, _counted: Counted::new(&METRICS.queued) }
        };
        answered.await.map_err(Error::internal)?
    }
}

impl Turn {
    /// Makes a short turn a long one. False if there are too many of those.
    pub fn lengthen(&mut self) -> bool {
        let state = &mut *self.turns.state.lock();
        let is_owed = state.held_by(&self.claim.user) == 1 && state.held > state.by_user.len();
        let most = self.turns.running + if is_owed { (self.turns.running / 4).max(2) } else { 0 };
        if state.held_long < most {
            state.held_long += 1;
            self.claim.length = Length::Long;
        }
        self.claim.length == Length::Long
    }
}

impl Drop for Turn {
    /// Of those who may start, the oldest waiter of the user who holds the fewest turns is next.
    fn drop(&mut self) {
        let turns = &self.turns;
        let mut granted = Vec::new();
        let mut state = turns.state.lock();
        state.held -= 1;
        state.held_long -= usize::from(self.claim.length == Length::Long);
        match state.by_user.get_mut(&self.claim.user) {
            Some(own) if *own > 1 => *own -= 1,
            _ => drop(state.by_user.remove(&self.claim.user)),
        }
        loop {
            let ready = state.waiting.iter().enumerate().filter(|(_, waiter)| turns.may_start(&state, &waiter.claim));
            let next = ready.min_by_key(|(_, waiter)| state.held_by(&waiter.claim.user)).map(|(position, _)| position);
            let Some(waiter) = next.and_then(|position| state.waiting.remove(position)) else { break };
            granted.push((waiter.answer, turns.grant(&mut state, waiter.claim)));
        }
        // A turn that nobody waits for any more is dropped here, which takes the lock.
        drop(state);
        for (answer, turn) in granted {
            drop(answer.send(Ok(turn)));
        }
    }
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        self.turns.state.lock().waiting.retain(|waiter| waiter.number != self.number);
    }
}
