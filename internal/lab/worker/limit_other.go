//go:build !linux && !darwin

package worker

import "errors"

func limitFiles(int64) error { return errors.ErrUnsupported }
