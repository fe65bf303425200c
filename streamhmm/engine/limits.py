"""What the engine accepts. docs/records.md states each of these."""

MAX_PAYLOAD_BYTES = 1 << 20
MAX_PAYLOAD_OBSERVATIONS = 100_000
MAX_DEPTH = 32
#: In characters, for a stream's name and for a `run`.
MAX_NAME_LENGTH = 256
#: In bytes, written as JSON.
MAX_TIME_LENGTH = 64
#: The fields that are kept from one message, in bytes as JSON.
MAX_KEPT_LENGTH = 256
MAX_STAMP_WORDS = 1 + (MAX_TIME_LENGTH + MAX_KEPT_LENGTH) // 8
MAX_SEQ = 2**63 - 2

#: The most missed numbers that become missing observations, for one gap and for one payload.
MAX_GAP = 1_000
MAX_PAYLOAD_GAPS = 100_000
#: How many messages a stream remembers, with the gaps among them, and the least number of gaps.
SEQ_WINDOW = 1_024
GAPS_KEPT = 32
#: While a broker may yet redeliver: how many messages a stream remembers, and how many may wait.
MAX_WAITING = 100_000
#: Numbers this close to each other may belong to one count, with some lost or out of order.
NEAR = 16
#: The most steps without a reading that are made in a row, for a model without `hold`.
MAX_EMPTY_STEPS = 100_000

#: An error record quotes this many characters of its input, and of its reason.
MAX_QUOTE = 200
MAX_REASON = 1_000
