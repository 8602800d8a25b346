package jsondoc

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	maxDigits = 1000

	// An exponent of this many digits, plus the length of any number, fits an int64.
	maxShortExponent = 18
)

var (
	errNotNumber = errors.New("not a JSON number")
	errTooLong   = fmt.Errorf("the number has more than %d digits when written out", maxDigits)
)

// Text returns a string's content, a number's Decimal, "true" or "false". It reports false for anything
// else: null, an object, an array, an absent or invalid value, or a number that Decimal refuses.
func Text(v jsontext.Value) (string, bool) {
	raw := bytes.Trim(Trim(v), whiteSpace)
	switch {
	case string(raw) == "true":
		return "true", true
	case string(raw) == "false":
		return "false", true
	case len(raw) > 0 && raw[0] == '"':
		content, err := jsontext.AppendUnquote(make([]byte, 0, 128), raw)
		if err != nil {
			return "", false
		}
		return string(content), true
	default:
		text, _, err := Decimal(v)
		return text, err == nil
	}
}

// Decimal writes a JSON number exactly, with no exponent and no needless zero or sign, and reports whether
// it is whole. It refuses a number that would take more than 1,000 digits.
func Decimal(number []byte) (text string, whole bool, err error) {
	number = bytes.Trim(Trim(number), whiteSpace)
	if v := jsontext.Value(number); v.Kind() != '0' || !v.IsValid() {
		return "", false, errNotNumber
	}
	canonical := appendNumber(make([]byte, 0, 64), number)
	mantissa, power, nonzero := bytes.Cut(canonical, []byte("e"))
	if !nonzero {
		return "0", true, nil
	}
	exponent, err := strconv.Atoi(string(power))
	if err != nil || exponent > maxDigits || exponent < -maxDigits {
		return "", false, errTooLong
	}
	digits, negative := bytes.CutPrefix(mantissa, []byte("-"))
	point := len(digits) + exponent
	if max(point, 1)+max(-exponent, 0) > maxDigits {
		return "", false, errTooLong
	}
	sign := ""
	if negative {
		sign = "-"
	}
	switch {
	case exponent >= 0:
		return sign + string(digits) + strings.Repeat("0", exponent), true, nil
	case point > 0:
		return sign + string(digits[:point]) + "." + string(digits[point:]), false, nil
	default:
		return sign + "0." + strings.Repeat("0", -point) + string(digits), false, nil
	}
}

// appendNumber appends the canonical form of a valid JSON number.
func appendNumber(dst, number []byte) []byte {
	var exponent []byte
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		number, exponent = number[:i], number[i+1:]
	}
	number, negative := bytes.CutPrefix(number, []byte("-"))
	integer, fraction, _ := bytes.Cut(number, []byte("."))
	fraction = bytes.TrimRight(fraction, "0")
	shift := -len(fraction)
	switch {
	case len(fraction) == 0:
		digits := bytes.TrimRight(integer, "0")
		integer, shift = digits, len(integer)-len(digits)
	case integer[0] == '0':
		integer, fraction = nil, bytes.TrimLeft(fraction, "0")
	}
	if len(integer)+len(fraction) == 0 {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}
	dst = append(append(dst, integer...), fraction...)
	return appendSum(append(dst, 'e'), exponent, int64(shift))
}

// appendSum appends exponent + shift. It adds in decimal because math/big's conversions are not linear.
func appendSum(dst, exponent []byte, shift int64) []byte {
	negative := len(exponent) > 0 && exponent[0] == '-'
	digits := bytes.TrimLeft(exponent, "+-0")
	if len(digits) <= maxShortExponent {
		var n int64
		for _, digit := range digits {
			n = n*10 + int64(digit-'0')
		}
		if negative {
			n = -n
		}
		return strconv.AppendInt(dst, n+shift, 10)
	}

	// The exponent outweighs the shift, so its sign stands and one spare digit takes any carry.
	if negative {
		dst, shift = append(dst, '-'), -shift
	}
	start := len(dst)
	dst = append(append(dst, '0'), digits...)
	for i := len(dst) - 1; shift != 0; i-- {
		sum := int64(dst[i]-'0') + shift
		digit := (sum%10 + 10) % 10
		dst[i], shift = "0123456789"[digit], (sum-digit)/10
	}
	return append(dst[:start], bytes.TrimLeft(dst[start:], "0")...)
}
