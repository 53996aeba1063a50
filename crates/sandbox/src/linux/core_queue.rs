//! A first-in, first-out semaphore for the use of cores.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Locks `mutex`, even if a thread panicked while holding it.
pub fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct TicketCounts {
    issued: usize,
    /// A caller may run once its ticket number is less than this count.
    admitted: usize,
}

/// Admits a fixed number of callers at a time, in order of arrival.
pub struct CoreQueue {
    tickets: Mutex<TicketCounts>,
    permit_released: Condvar,
}

/// Admits the next caller when it is dropped.
pub struct CorePermit<'a> {
    queue: &'a CoreQueue,
}

impl CoreQueue {
    pub fn new(permit_count: usize) -> Self {
        Self {
            tickets: Mutex::new(TicketCounts { issued: 0, admitted: permit_count }),
            permit_released: Condvar::new(),
        }
    }

    pub fn has_waiters(&self) -> bool {
        let tickets = lock_ignoring_poison(&self.tickets);
        tickets.issued > tickets.admitted
    }

    /// Blocks until a permit is available and all earlier callers have been admitted.
    pub fn acquire_permit(&self) -> CorePermit<'_> {
        let mut tickets = lock_ignoring_poison(&self.tickets);
        let ticket_number = tickets.issued;
        tickets.issued += 1;
        drop(self.permit_released.wait_while(tickets, |tickets| ticket_number >= tickets.admitted));
        CorePermit { queue: self }
    }
}

impl Drop for CorePermit<'_> {
    fn drop(&mut self) {
        lock_ignoring_poison(&self.queue.tickets).admitted += 1;
        self.queue.permit_released.notify_all();
    }
}
