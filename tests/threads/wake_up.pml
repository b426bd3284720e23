/* A model of how workers sleep and are woken, for the model checker Spin. It follows runtime/threads/workers.c, and has
 * that file's names. Each statement is one access to shared memory, and Spin tries every interleaving of them.
 *
 * The promise: once no thread can move, no job is queued while a worker sleeps. Any job may block for ever.
 *
 * Spin's memory is sequentially consistent, as the code's accesses are. A queue is only its count, and a change under
 * its lock is one step. Defining a WEAK_* name removes one part of the protocol, and must break the promise. */

#ifndef WORKERS
#define WORKERS 2
#endif
#define JOBS WORKERS /* enough to block every worker */

byte queued[WORKERS];
byte searching_workers, sleeping;
bool stopping;
bool sleep_lock;
bool waits[WORKERS]; /* the wait set: which workers wait in it */
byte unmade_jobs = JOBS;
byte busy_or_gone; /* workers that are blocked in a job, or have ended */

inline lock() { atomic { !sleep_lock -> sleep_lock = true } }
inline unlock() { sleep_lock = false }

/* Wakes any one waiter, if there is one. A spurious wake-up could only help, so the model has none. */
inline signal() {
  atomic {
    if
    :: waits[0] -> waits[0] = false
    :: waits[1] -> waits[1] = false
#if WORKERS > 2
    :: waits[2] -> waits[2] = false
#endif
    :: else
    fi
  }
}

/* Sets `found`. The queues are read one after another, as in the code. */
inline any_queued() {
  found = false;
  do
  :: atomic { i < WORKERS && !found -> found = queued[i] > 0; i++ }
  :: atomic { else -> i = 0; break }
  od
}

inline wake_a_searcher() {
  if
  :: sleeping == 0
  :: else ->
    if
    :: searching_workers > 0
    :: else ->
#ifndef WEAK_SIGNAL_WITHOUT_LOCK
      lock();
      unlock();
#endif
      signal()
    fi
  fi
}

inline workers_post(index) {
#ifdef WEAK_WAKE_BEFORE_QUEUEING /* This is also what a weaker memory order would allow. */
  wake_a_searcher();
  queued[index]++
#else
  queued[index]++;
  wake_a_searcher()
#endif
}

inline take_from(index) {
  atomic {
    if
    :: queued[index] > 0 -> queued[index]--; has_job = true
    :: else
    fi
  }
}

inline take_from_any() {
  do
  :: i < WORKERS && !has_job -> take_from((me + i) % WORKERS); i++
  :: else -> i = 0; break
  od
}

/* Counts a new job against the model's bound, or cannot be chosen. */
inline make_job() { atomic { unmade_jobs > 0 -> unmade_jobs-- } }

inline search() {
  searching_workers++;
  take_from_any();
  do
  :: has_job -> break
  :: !has_job -> break /* It has spun for long enough. */
  :: !has_job -> take_from_any()
  :: atomic { !has_job && unmade_jobs > 0 -> unmade_jobs-- } -> /* A reached event makes a job ready. */
    if
    :: has_next_job = true; break
    :: workers_post(me)
    fi
  od;
#ifdef WEAK_LOOK_BEFORE_END_OF_SEARCH
  any_queued();
  searching_workers--;
#else
  searching_workers--;
  any_queued();
#endif
  if
#if defined(WEAK_NO_HANDOVER)
  :: false ->
#elif defined(WEAK_NO_HANDOVER_AFTER_EVENT)
  :: has_job && found ->
#else
  :: (has_job || has_next_job) && found ->
#endif
    wake_a_searcher()
  :: else
  fi;
  found = false
}

inline sleep_until_woken() {
  lock();
#if defined(WEAK_LOOK_BEFORE_COUNTING_SLEEP)
  any_queued();
  sleeping++;
#elif defined(WEAK_NO_LOOK_BEFORE_SLEEP)
  sleeping++;
#else
  sleeping++;
  any_queued();
#endif
  if
  :: !found && !stopping ->
    atomic { waits[me] = true; sleep_lock = false };
    !waits[me];
    lock()
  :: else -> found = false
  fi;
  sleeping--;
  unlock()
}

/* Which job it prefers does not matter here, so the rotation may come at any time. */
inline choose_job() {
  if
  :: take_from_any();
    if
    :: has_job && has_next_job -> has_next_job = false; workers_post(me)
    :: else
    fi
  :: skip
  fi;
  if
  :: has_job
  :: !has_job && has_next_job -> has_next_job = false; has_job = true
  :: else -> take_from(me)
  fi
}

active [WORKERS] proctype run_worker() {
  byte me = _pid, i;
  bool has_job, has_next_job, slept, found;
  do
  :: !has_next_job && stopping -> break
  :: else ->
    if
#ifndef WEAK_NO_SEARCH_AFTER_SLEEP
    :: slept
#endif
    :: else -> choose_job()
    fi;
    if
    :: !has_job -> search()
    :: else
    fi;
    slept = !has_job && !has_next_job;
    if
    :: has_job ->
      has_job = false;
      if
      :: break /* The job blocks for ever. */
      :: skip
      :: make_job(); has_next_job = true /* It makes another ready, which workers_keep_or_post keeps or posts. */
      :: make_job(); workers_post(me)
      fi
    :: slept -> sleep_until_woken()
    :: else
    fi
  od;
  busy_or_gone++
}

/* A thread that is no worker posts to any queue. */
active proctype submit() {
  byte index;
  do
  :: make_job(); select (index : 0 .. WORKERS - 1); workers_post(index); index = 0
  :: break
  od
}

/* It may stop the workers at any time. */
active proctype workers_stop() {
  byte i;
  if
  :: skip
  ::
#ifndef WEAK_STOP_WITHOUT_LOCK
    lock();
#endif
    stopping = true;
    d_step { for (i : 0 .. WORKERS - 1) { waits[i] = false }; i = 0 };
#ifndef WEAK_STOP_WITHOUT_LOCK
    unlock()
#endif
  fi
}

/* `timeout` becomes true when no other thread can move. */
active proctype check() {
  byte i;
  atomic {
    timeout;
    assert(!sleep_lock);
    if
    :: stopping -> assert(busy_or_gone == WORKERS)
    :: else -> for (i : 0 .. WORKERS - 1) { assert(queued[i] == 0 || busy_or_gone == WORKERS) }
    fi
  }
}
