/* A model of how the progress thread parks, for the model checker Spin. It follows runtime/threads/poller.c, and has that
 * file's names.
 *
 * The promise: the progress thread is never left parked while an event is watched, or after it was told to stop. Other
 * threads poll only for a while. Defining a WEAK_* name removes one part of the protocol, and must break the promise. */

byte watch_count, others_polling;
bool parked, recently_added, woken, stopping;
bool locked;
bool waits; /* the condition variable: the progress thread waits on it */

inline lock() { atomic { !locked -> locked = true } }
inline unlock() { locked = false }

inline poller_wake() {
  if
  :: others_polling > 0 ->
    if
#ifdef WEAK_LEAVE_PARKED_TO_OTHERS
    :: goto returned
#else
    :: !parked -> goto returned
    :: else
#endif
    fi
  :: else
  fi;
#ifdef WEAK_SIGNAL_WITHOUT_LOCK
  waits = false;
#else
  lock();
  woken = true;
  waits = false;
  unlock();
#endif
returned:
  skip
}

/* A poll may find an event reached, or may not. */
inline poll() {
  if
  :: atomic { watch_count > 0 -> watch_count-- }
  :: skip
  fi
}

inline wait() {
  atomic { waits = true; locked = false };
  !waits;
  lock()
}

inline park() {
#ifdef WEAK_NO_LOOK_AFTER_PARKING
  parked = true;
  if
  :: !stopping -> wait()
  :: else
  fi;
#else
  parked = true;
  do
  :: watch_count > 0 -> break
  :: else ->
    if
    :: recently_added || stopping -> break
    :: else -> wait()
    fi
  od;
#endif
  parked = false
}

active proctype run_progress_thread() {
  bool was_added, goes_on;
  do
  :: lock();
    if
    :: watch_count > 0 -> was_added = true
    :: else -> atomic { was_added = recently_added; recently_added = false }
    fi;
    if
    :: !was_added -> park()
    :: else -> unlock(); lock() /* the back-off, which always ends */
    fi;
    woken = false;
    goes_on = !stopping;
    unlock();
    if
    :: !goes_on -> break
    :: else
    fi;
    if
    :: others_polling == 0 -> poll()
    :: else
    fi
  od
}

active [2] proctype poller_add() {
  bool must_wake;
#ifdef WEAK_LOOK_BEFORE_COUNTING /* This is also what a weaker memory order would allow. */
  must_wake = parked;
#endif
  watch_count++;
  recently_added = true;
#ifndef WEAK_LOOK_BEFORE_COUNTING
  must_wake = parked;
#endif
  if
  :: must_wake -> poller_wake()
  :: else
  fi
}

/* A searching worker, or a spinning caller. */
active proctype spin() {
  others_polling++;
  poll();
  others_polling--
}

active proctype poller_stop() {
  if
  :: skip
  ::
#ifdef WEAK_STOP_WITHOUT_LOCK
    stopping = true;
    waits = false
#else
    lock();
    stopping = true;
    waits = false;
    unlock()
#endif
  fi
}

/* `timeout` becomes true when no other thread can move. */
active proctype check() {
  timeout;
  assert(!locked && (!waits || (watch_count == 0 && !stopping)))
}
