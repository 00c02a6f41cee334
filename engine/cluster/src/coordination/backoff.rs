//! Flink's restart strategies: whether a failed job is tried again, and how soon.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use fuseline_plan::RestartStrategy;

use super::Millis;

pub(super) struct Backoff {
    strategy: RestartStrategy,
    rng: Rng,
    /// The restarts that count against the strategy's limit.
    attempts: u32,
    /// The times of the latest failure and, for a failure rate, of all in its interval.
    failures: VecDeque<Millis>,
}

impl Backoff {
    pub fn new(strategy: RestartStrategy, seed: u64) -> Self {
        Self { strategy, rng: Rng::with_seed(seed), attempts: 0, failures: VecDeque::new() }
    }

    /// Counts a failure, and gives the delay before the restart if there is to be one.
    pub fn after_failure(&mut self, now: Millis) -> Option<Duration> {
        let age = |failure: &Millis| Duration::from_millis(now.saturating_sub(*failure));
        self.attempts = self.attempts.saturating_add(1);
        match self.strategy {
            RestartStrategy::Disable => None,
            RestartStrategy::FixedDelay { attempts, delay } => (self.attempts <= attempts).then_some(delay),
            RestartStrategy::FailureRate { max_failures, interval, delay } => {
                self.failures.drain(..self.failures.partition_point(|failure| age(failure) > interval));
                self.failures.push_back(now);
                (self.failures.len() <= max_failures as usize).then_some(delay)
            }
            RestartStrategy::ExponentialDelay {
                initial_backoff,
                max_backoff,
                multiplier,
                jitter,
                reset_after,
                attempts,
            } => {
                if self.failures.pop_back().is_some_and(|failure| age(&failure) > reset_after) {
                    self.attempts = 1;
                }
                self.failures.push_back(now);
                let (least, most) = (initial_backoff.as_secs_f64(), max_backoff.as_secs_f64());
                let plain = (least * multiplier.powf(f64::from(self.attempts - 1))).min(most);
                let seconds = (plain * (1.0 + jitter * (2.0 * self.rng.f64() - 1.0))).min(most).max(least);
                (self.attempts <= attempts).then(|| Duration::from_millis((seconds * 1e3) as u64))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each failure is the second at which it comes, and the range of its delay in milliseconds.
    fn check(strategy: RestartStrategy, failures: &[(u64, Option<(u128, u128)>)]) {
        let mut backoff = Backoff::new(strategy, 7);
        for &(second, expected) in failures {
            let delay = backoff.after_failure(second * 1_000).map(|delay| delay.as_millis());
            assert_eq!(delay.is_some(), expected.is_some(), "at {second}");
            assert!(delay.zip(expected).is_none_or(|(delay, (least, most))| (least..=most).contains(&delay)));
        }
    }

    #[test]
    fn each_strategy_has_flinks_defaults() {
        let second = Some((1_000, 1_000));
        check(RestartStrategy::Disable, &[(0, None)]);
        check(RestartStrategy::FIXED_DELAY, &[(0, second), (9_000, None)]);
        check(RestartStrategy::FAILURE_RATE, &[(0, second), (61, second), (121, None)]);
        let first = Some((1_000, 1_100));
        let failures = [(0, first), (5, Some((1_350, 1_650))), (9, Some((2_025, 2_475))), (3_610, first)];
        check(RestartStrategy::EXPONENTIAL_DELAY, &failures);
    }

    #[test]
    fn an_exponential_delay_stays_at_its_maximum() {
        let mut backoff = Backoff::new(RestartStrategy::EXPONENTIAL_DELAY, 7);
        let delays: Vec<_> = (0..3_000).filter_map(|now| backoff.after_failure(now)).collect();
        assert!(delays[20..3_000].iter().all(|delay| (54..=60).contains(&delay.as_secs())));
    }
}
