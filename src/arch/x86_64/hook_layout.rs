//! Numbers that the hook's assembly and Rust share; see `layout`. Most are the offsets of fields.

shared_with_assembly! {
    // `ArcRecord` in src/counting/records.rs.
    RECORD_CALLER = 0;
    RECORD_CALLEE = 8;
    RECORD_COUNTER = 16;
    RECORD_SIZE = 24;

    // `Lookup` and `Executable` in src/counting/mod.rs.
    LOOKUP_MASK = 0;
    LOOKUP_SLOTS = 8;
    LOOKUP_TABLE = 16;
    EXECUTABLE_START = 0;
    EXECUTABLE_LENGTH = 8;

    // `Table` and `Slot` in src/counting/table.rs.
    TABLE_MASK = 0;
    TABLE_SLOTS = 64;
    SLOT_KEY = 0;
    SLOT_COUNTER = 8;
    SLOT_SIZE = 16;
    KEY_FACTOR = 0x9e37_79b9_0000_0004;
    STRIDE_FACTOR = 0x61c8_8647;
    STRIDE_SHIFT = 30;

    // `Counters` in src/counting/counters.rs.
    COUNTERS_LIMIT = 0;
    COUNTERS_METERED_LIMIT = 4;
    COUNTERS_SHARED_LIMIT = 8;
    COUNTERS_CALLS_UNTIL_REVIEW = 12;
    COUNTERS_HEADER_SIZE = 64;

    // `ThreadWords` and `Reason` in hook.rs.
    THREAD_SHARES_STORAGE = 8;
    REASON_UNCOUNTED = 0;
    REASON_REVIEW_DUE = 1;
    REASON_QUEUE_FULL = 2;
    // The two bytes of `pop %r10`.
    POP_R10 = 0x5a41;

    // `Queue` in src/patching/site_queue.rs.
    QUEUE_USED = 0;
    QUEUE_LIMIT = 8;
    QUEUE_SITES = 16;

    // The stubs of library calls, and the fields of `imports::Import`.
    IMPORT_STRIDE = 64;
    IMPORT_RECORD_DISTANCE = 32 << 10;
    IMPORT_OWN_ADDRESS = 0;
    IMPORT_ENTRY = 8;
    IMPORT_TARGET = 16;
}
