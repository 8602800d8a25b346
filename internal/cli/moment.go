package cli

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config"
)

// Moment is a flag that takes a time, or a distance from now.
type Moment struct {
	Time *time.Time
	// Ahead makes a distance count forwards.
	Ahead bool
}

// Set reads the flag. A time needs its zone, since the operator's and the servers' often differ.
func (m Moment) Set(text string) (err error) {
	if *m.Time, err = time.Parse(time.RFC3339, text); err == nil {
		return nil
	}
	distance, err := config.ParseDuration(text)
	if err != nil || distance < 0 {
		return fmt.Errorf("give a time with its zone, such as %s, or a duration such as 90s, 15m, 2h or 7d", stamp(time.Now()))
	}
	if !m.Ahead {
		distance = -distance
	}
	*m.Time = time.Now().Add(distance)
	return nil
}

func (m Moment) String() string { return stamp(*m.Time) }

// Type names the flag's value in the help.
func (m Moment) Type() string { return "time" }
