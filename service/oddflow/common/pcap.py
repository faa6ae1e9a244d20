"""The layout of a classic pcap file, which the inputs read and write and the meter decodes."""

FILE_HEADER_BYTES, RECORD_HEADER_BYTES = 24, 16
