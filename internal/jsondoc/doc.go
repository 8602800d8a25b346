// Package jsondoc checks JSON payloads, picks values out of them and fingerprints them, without ever
// rounding a number. Every function accepts a leading UTF-8 byte-order mark and leaves its input unchanged.
//
// # Fingerprint format, version 1
//
// Fingerprints are stored for ever, so any change to what follows needs a new version.
//
// A fingerprint is the byte 0x01 and the SHA-256 of one of three inputs, told apart by their first byte:
//
//   - 'B' and the body exactly as given, byte-order mark included, if it fails [Check].
//   - 'P' and one record for each distinct pointer, in byte order of their RFC 6901 text, if at least one
//     of them is present. A record is the text's length in bytes (in decimal), ':', the text, the canonical
//     form of the value (nothing if it is absent) and '\n'.
//   - 'J' and the canonical form of the whole body otherwise.
//
// The canonical form is that of RFC 8785 except for numbers: no white space, members sorted by the UTF-16
// code units of their names, and strings with only the escapes that JSON requires. Zero, with any sign or
// exponent, is 0. Any other number is '-' if it is negative, its digits with no leading or trailing zero,
// 'e', and the power of ten that multiplies them, in decimal of any length with no '+' or leading zero.
// So 100 is 1e2, 7 is 7e0 and -0.250 is -25e-2.
package jsondoc
