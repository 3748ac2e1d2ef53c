// What the API answers with, as far as the page uses it. openapi.json has the meanings.

/** @typedef {"queued" | "running" | "done" | "failed" | "cancelled"} State */
/** @typedef {{ name: string, role: "read-only" | "operator" }} Token */

/**
 * @typedef {object} Target
 * @property {string} name
 * @property {"database" | "store"} kind
 * @property {number} lag_seconds
 * @property {boolean} late
 * @property {number} waiting
 * @property {number} failed
 * @property {boolean} paused
 * @property {string | null} error
 */

/**
 * @typedef {object} Throughput
 * @property {string} time
 * @property {number} events
 * @property {number} backup_rows
 * @property {number} backup_bytes
 * @property {number} restore_rows
 * @property {number} restore_bytes
 * @property {number} copy_bytes
 * @property {number} failures
 */

/**
 * @typedef {object} Overview
 * @property {string} started
 * @property {string | null} error
 * @property {string | null} config_error
 * @property {Target[]} targets
 * @property {number} tables
 * @property {number} open_events
 * @property {number} failed_events
 * @property {number} queued_jobs
 * @property {number} running_jobs
 * @property {number} failed_jobs
 * @property {number} step_seconds
 * @property {Throughput[]} throughput
 */

/**
 * @typedef {object} Step
 * @property {string} name
 * @property {State} state
 * @property {number | null} job
 * @property {string | null} finished
 * @property {string | null} error
 */

/**
 * @typedef {object} EtlEvent
 * @property {string} id
 * @property {State} state
 * @property {string} source
 * @property {string} table
 * @property {string[]} partitions
 * @property {{ table: string, column: string, value: string, valid: boolean } | null} diff
 * @property {string} store
 * @property {number | null} version
 * @property {string} accepted
 * @property {string | null} finished
 * @property {string | null} error
 * @property {Step} backup
 * @property {Step[]} targets
 * @property {Step[]} copies
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {"backup" | "restore" | "copy" | "rebase" | "expire"} kind
 * @property {State} state
 * @property {boolean} open
 * @property {string} queue
 * @property {string} place
 * @property {string} store
 * @property {string | null} table
 * @property {string} cause
 * @property {string | null} outcome
 * @property {number} events
 * @property {number | null} version
 * @property {number} rows
 * @property {number} bytes
 * @property {number | null} progress
 * @property {number} attempts
 * @property {string} created
 * @property {string | null} started
 * @property {string | null} finished
 * @property {string | null} retry_at
 * @property {string | null} error
 * @property {string | null} hint
 */

/**
 * @typedef {object} Queue
 * @property {string} name
 * @property {string} place
 * @property {number} priority
 * @property {boolean} paused
 * @property {{ kind: string, limit: number, running: number, waiting: number }[]} lanes
 */

/**
 * @typedef {object} TableTarget
 * @property {string} name
 * @property {string} state
 * @property {number | null} applied
 * @property {number} lag_seconds
 * @property {string | null} error
 */

/**
 * @typedef {object} Table
 * @property {string} store
 * @property {string} table
 * @property {number | null} version
 * @property {number} links
 * @property {boolean} dropped
 * @property {TableTarget[]} targets
 * @property {Link[]} chain
 */

/**
 * @typedef {object} Link
 * @property {number} version
 * @property {string} time
 * @property {"snapshot" | "changes" | "dropped"} kind
 * @property {boolean} base
 * @property {number} rows
 * @property {number} bytes
 * @property {string | null} diff_value
 */

/** @typedef {Table & { has_earlier: boolean }} Chain */

/**
 * @typedef {object} Worker
 * @property {"replicate" | "archive" | "guard" | "doctor"} kind
 * @property {string} name
 * @property {"running" | "waiting" | "restarting"} state
 * @property {string} since
 * @property {string} source
 * @property {string | null} store
 * @property {Target[]} targets
 * @property {number} restarts
 * @property {number} rows
 * @property {number | null} lag_seconds
 * @property {number | null} lag_messages
 * @property {number | null} retained_wal_bytes
 * @property {string | null} retry_at
 * @property {string | null} error
 */

/**
 * @typedef {object} Finding
 * @property {string} place
 * @property {string} check
 * @property {string} object
 * @property {"info" | "warning" | "critical"} severity
 * @property {string} evidence
 * @property {string} fix
 * @property {string} since
 */

/**
 * @typedef {object} GuardAction
 * @property {string} time
 * @property {string} place
 * @property {string} rule
 * @property {string} action
 * @property {boolean} applied
 * @property {number} pid
 * @property {string} role
 * @property {string} reason
 */

export {};
