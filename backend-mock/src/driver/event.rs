use std::time::Duration;

use gputick_core::{EventOptions, Timestamp};

use super::access::{Access, Target};
use super::capture::CaptureId;
use super::scheduler::{Command, Prerequisites};
use super::state::Home;
use super::stream::StreamKind;
use super::{CaptureMode, ContextId, Driver, EventId, Result, Status, StreamId};
use crate::fault::Effect;
use crate::{Call, Dialect, Resolution, Work};

/// The time between two events, in the form of the driver's [`Resolution`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// Whole nanoseconds.
    Nanos(i64),
    /// Milliseconds.
    Millis(f32),
}

pub(super) struct EventState {
    pub(super) home: Home,
    pub(super) recording: Recording,
    /// Where it was last recorded in a capture, the nodes that it stands for.
    frontier: Vec<usize>,
    timing: bool,
    /// Whether the host has fetched the result, which an early HIP query does not do by itself.
    fetched: bool,
}

pub(super) enum Recording {
    Never,
    On { stream: StreamId, work: Work },
    Captured(CaptureId),
}

impl Driver {
    /// Creates an event.
    pub fn create_event(&self, context: ContextId, options: EventOptions) -> Result<EventId> {
        let mut access = self.enter(Call::CreateEvent, Target::Context(context))?;
        if self.is_early_hip() && options != EventOptions::default() {
            return Err(Status::INVALID_VALUE);
        }
        let home = access.context_home(context)?;
        access.count(home.device, |counts| counts.events.create());
        Ok(access.events.insert(EventState {
            home,
            recording: Recording::Never,
            frontier: Vec::new(),
            timing: options.timing,
            fetched: false,
        }))
    }

    /// Destroys an event, pending or not, without waiting.
    pub fn destroy_event(&self, event: EventId) -> Result<()> {
        let outcome = self
            .enter(Call::DestroyEvent, Target::Event(event))
            .map(drop);
        let mut access = self.state();
        let event = access.events.remove(event).ok_or(Status::INVALID_HANDLE)?;
        access.count(event.home.device, |counts| counts.events.destroy());
        outcome
    }

    /// Records an event on a stream of its own context.
    pub fn record(&self, stream: StreamId, event: EventId) -> Result<()> {
        let mut access = self.enter_to_enqueue(Call::Record, stream)?;
        let home = access.event_home(event)?;
        if home != access.streams[stream].home {
            return Err(Status::INVALID_HANDLE);
        }
        let recording = if let Some(capture) = access.capture_for_command(stream)? {
            access.captures[capture].graph.records += 1;
            let frontier = access.streams[stream].frontier.clone();
            access.events[event].frontier = frontier;
            Recording::Captured(capture)
        } else {
            let timing = access.events[event].timing;
            let work = access.mark(stream, timing)?;
            access.streams[stream].last_marker = Some(work.clone());
            Recording::On { stream, work }
        };
        let event = access.events.get_mut(event).ok_or(Status::INVALID_HANDLE)?;
        event.recording = recording;
        event.fetched = false;
        Ok(())
    }

    /// Makes a stream wait for an event of any context. One that was never recorded is ignored.
    ///
    /// Waiting for an event inside a capture joins the stream to that capture.
    pub fn wait_event(&self, stream: StreamId, event: EventId) -> Result<()> {
        let mut access = self.enter_to_enqueue(Call::WaitEvent, stream)?;
        let home = access.event_home(event)?;
        access.check_health(home.context)?;
        let own = access.capture_for_command(stream)?;
        match (&access.events[event].recording, own) {
            (Recording::Never, _) => {}
            (&Recording::Captured(capture), None) if access.captures.contains_key(capture) => {
                access.streams[stream].capture = Some(capture);
                let frontier = access.events[event].frontier.clone();
                access.streams[stream].frontier = frontier;
            }
            (Recording::Captured(_), None) => return Err(Status::CAPTURED_EVENT),
            (&Recording::Captured(capture), Some(own)) if capture == own => {
                let awaited = access.events[event].frontier.clone();
                let frontier = &mut access.streams[stream].frontier;
                frontier.extend(awaited);
                frontier.sort_unstable();
                frontier.dedup();
            }
            (_, Some(own)) => return Err(access.break_capture(own, Status::CAPTURE_ISOLATION)),
            (Recording::On { work, .. }, None) => {
                let awaited = Some(work.clone());
                access.streams[stream].has_worked = true;
                access.enqueue(stream, pause_of(Duration::ZERO), awaited);
            }
        }
        Ok(())
    }

    /// Succeeds if an event is complete or was never recorded. `mode` is the calling thread's
    /// capture mode.
    pub fn query_event(&self, event: EventId, mode: CaptureMode) -> Result<()> {
        let mut access = self.enter(Call::Query, Target::Event(event))?;
        let work = access.queried_work(event, mode)?;
        let visible = !self.is_early_hip() || access.events[event].fetched;
        if work.is_none_or(|work| visible && work.is_done(access.now)) {
            Ok(())
        } else {
            Err(access.not_ready(Call::Query))
        }
    }

    /// **Blocks** until an event is complete. `mode` is the calling thread's capture mode.
    pub fn synchronize_event(&self, event: EventId, mode: CaptureMode) -> Result<()> {
        let mut access = self.enter(Call::Synchronize, Target::Event(event))?;
        access.queried_work(event, mode)?;
        let mut awaited = Prerequisites::new(access.now);
        if let Recording::On { stream, ref work } = access.events[event].recording {
            awaited.add(work);
            access.flush(stream);
        }
        let context = access.events[event].home.context;
        access.block_on(context, awaited)?;
        if let Some(event) = access.events.get_mut(event) {
            event.fetched = true;
        }
        Ok(())
    }

    /// The device time from `start` to `end`, which must be timed events of one context.
    pub fn elapsed(&self, start: EventId, end: EventId) -> Result<Reading> {
        let mut access = self.enter(Call::Elapsed, Target::Event(end))?;
        let home = access.event_home(start)?;
        let (first, last) = (&access.events[start], &access.events[end]);
        if home != last.home || !first.timing || !last.timing {
            return Err(Status::INVALID_HANDLE);
        }
        let (Some(first), Some(last)) = (access.recorded_work(start)?, access.recorded_work(end)?)
        else {
            let zero = self.is_early_hip().then_some(Reading::Millis(0.0));
            return zero.ok_or(Status::INVALID_HANDLE);
        };
        if !(first.is_done(access.now) && last.is_done(access.now)) {
            return Err(access.not_ready(Call::Elapsed));
        }
        access.events[start].fetched = true;
        access.events[end].fetched = true;
        access.read(home.device, first.end(), last.end())
    }

    /// An event's latest recording. This is not counted as a call.
    pub fn recording(&self, event: EventId) -> Option<Work> {
        match &self.state().events.get(event)?.recording {
            Recording::On { work, .. } => Some(work.clone()),
            Recording::Never | Recording::Captured(_) => None,
        }
    }

    /// Finds out whether an event is inside a capture, and does that no harm.
    pub(crate) fn check_not_captured(&self, event: EventId) -> Result<()> {
        let mut access = self.state();
        access.event_home(event)?;
        access.recorded_work(event).map(drop)
    }

    pub(crate) fn is_early_hip(&self) -> bool {
        self.config.dialect == Dialect::EarlyHip
    }
}

impl Access<'_> {
    fn mark(&mut self, stream: StreamId, timing: bool) -> Result<Work> {
        let config = &self.driver.config;
        if self.driver.is_early_hip() && self.streams[stream].kind == StreamKind::Null {
            self.drain(self.streams[stream].home.context)?;
            return Ok(Work::instant(self.now));
        }
        let mut lead = Duration::ZERO;
        if timing {
            self.charge(
                config
                    .costs
                    .record
                    .saturating_sub(config.costs.of(Call::Record)),
            );
            lead = config.delays.marker;
        }
        Ok(self.enqueue(stream, pause_of(lead), None))
    }

    fn recorded_work(&self, event: EventId) -> Result<Option<Work>> {
        match self.events[event].recording {
            Recording::Never => Ok(None),
            Recording::On { ref work, .. } => Ok(Some(work.clone())),
            Recording::Captured(id) if self.captures.contains_key(id) => {
                Err(Status::CAPTURED_EVENT)
            }
            Recording::Captured(_) => Err(Status::INVALID_VALUE),
        }
    }

    /// What a query or a wait is for. Unlike an elapsed time, these break the event's own capture.
    fn queried_work(&mut self, event: EventId, mode: CaptureMode) -> Result<Option<Work>> {
        if let Recording::Captured(capture) = self.events[event].recording {
            self.break_capture(capture, Status::CAPTURED_EVENT);
        }
        let work = self.recorded_work(event)?;
        self.forbid_during_capture(mode).map(|()| work)
    }

    fn read(&mut self, device: u32, start: Timestamp, end: Timestamp) -> Result<Reading> {
        let config = &self.driver.config;
        let clock = &self.gpu(device).clock;
        let ticks = clock.ticks(end) - clock.ticks(start);
        let nanos = (ticks * config.tick.as_nanos() as i128) as i64;
        let mut reading = match config.resolution {
            Resolution::Nanos => Reading::Nanos(nanos),
            Resolution::F32Millis => Reading::Millis((nanos as f64 / 1e6) as f32),
            Resolution::Ticks { hertz: 0 } => return Err(Status::INVALID_VALUE),
            Resolution::Ticks { hertz } => {
                Reading::Millis((ticks as f64 / hertz as f64 * 1e3) as f32)
            }
        };
        let is_reading = |effect| matches!(effect, Effect::Reading(_));
        self.faults.count(Call::Elapsed, is_reading, |effect| {
            if let Effect::Reading(millis) = effect {
                reading = Reading::Millis(millis);
            }
        });
        Ok(reading)
    }
}

/// A command that holds its queue for `lead`, and then is over.
fn pause_of(lead: Duration) -> Command {
    Command {
        lead,
        length: Duration::ZERO,
        latch: None,
    }
}
