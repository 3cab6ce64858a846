//! Locks that stay usable after a panic elsewhere: what they guard is whole between statements.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `ready` holds or `timeout` has passed, whichever comes first.
pub fn wait_until<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    timeout: Duration,
    mut ready: impl FnMut(&T) -> bool,
) -> MutexGuard<'a, T> {
    signal.wait_timeout_while(guard, timeout, |state| !ready(state)).unwrap_or_else(PoisonError::into_inner).0
}
