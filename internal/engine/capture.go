package engine

import (
	"bytes"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"time"
)

// captureAll copies a statement's arguments, so that it runs with the values they had when it was
// queued, and estimates their size.
func captureAll(args []any) (copies []any, size int, err error) {
	copies = make([]any, len(args))
	for i, arg := range args {
		switch v := arg.(type) {
		case nil, bool, int, int32, int64, float64, time.Time:
			copies[i] = arg
		case string:
			copies[i], size = arg, size+len(v)
		case []byte:
			copies[i], size = bytes.Clone(v), size+len(v)
		case driver.Valuer:
			copies[i], err = driver.DefaultParameterConverter.ConvertValue(v)
			if raw, ok := copies[i].([]byte); ok {
				copies[i], size = bytes.Clone(raw), size+len(raw)
			}
		default:
			c := cloner{}
			copies[i] = c.clone(reflect.ValueOf(arg), 0).Interface()
			size, err = size+c.size, c.err
		}
		if err != nil {
			return nil, 0, fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	return copies, size, nil
}

// cloner copies whatever exported fields lead to.
type cloner struct {
	size int
	err  error
}

const maxArgumentDepth = 1000

func (c *cloner) clone(v reflect.Value, depth int) reflect.Value {
	if depth > maxArgumentDepth {
		c.err = errors.New("it is nested too deeply, or refers to itself")
	}
	if c.err != nil || v.IsZero() {
		return v
	}
	out := reflect.New(v.Type()).Elem()
	out.Set(v)
	c.size += int(v.Type().Size())
	switch v.Kind() {
	case reflect.String:
		c.size += v.Len()
	case reflect.Interface:
		out.Set(c.clone(v.Elem(), depth+1))
	case reflect.Pointer:
		out.Set(reflect.New(v.Type().Elem()))
		out.Elem().Set(c.clone(v.Elem(), depth+1))
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		}
		if v.Type().Elem().Kind() == reflect.Uint8 {
			c.size += reflect.Copy(out, v)
			break
		}
		for i := range v.Len() {
			out.Index(i).Set(c.clone(v.Index(i), depth+1))
		}
	case reflect.Map:
		out.Set(reflect.MakeMapWithSize(v.Type(), v.Len()))
		for key, value := range v.Seq2() {
			out.SetMapIndex(key, c.clone(value, depth+1))
		}
	case reflect.Struct:
		c.detach(out, depth)
	}
	return out
}

// detach replaces what an addressable struct shares with copies.
func (c *cloner) detach(v reflect.Value, depth int) {
	if v.CanSet() {
		// Amounts are often kept in these, whose digits are unexported and changed in place.
		switch n := v.Addr().Interface().(type) {
		case *big.Int:
			*n = *new(big.Int).Set(n)
		case *big.Rat:
			*n = *new(big.Rat).Set(n)
		case *big.Float:
			*n = *new(big.Float).Copy(n)
		}
	}
	for i := range v.NumField() {
		if field := v.Field(i); field.CanSet() {
			field.Set(c.clone(field, depth+1))
		} else if v.Type().Field(i).Anonymous && field.Kind() == reflect.Struct {
			c.detach(field, depth+1)
		}
	}
}
