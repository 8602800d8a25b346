package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const mebibyte = 1 << 20

// gauge is a quantity that must stay flat.
type gauge struct {
	name   string
	metric string // empty for the WAL, which is measured on disk
	unit   float64
	// slack is the growth that counts as noise, beside a share of the early value.
	slack float64
}

var gauges = [...]gauge{
	{"resident_mib", "process_resident_memory_bytes", mebibyte, 6},
	{"heap_goal_mib", "go_memstats_next_gc_bytes", mebibyte, 6}, // a fixed multiple of the live heap
	{"goroutines", "go_goroutines", 1, 4},
	{"open_files", "process_open_fds", 1, 4},
	{"wal_mib", "", mebibyte, 32}, // two of PostgreSQL's segments
}

type sample struct {
	at     time.Duration
	values [len(gauges)]float64
}

// watch samples the survivor, and writes each sample at once so that a run can be followed.
func (s *site) watch(p pacer) error {
	file, err := os.Create(filepath.Join(s.soak.out, s.Name+".csv"))
	if err != nil {
		return err
	}
	defer file.Close()
	row := "seconds"
	for _, g := range gauges {
		row += "," + g.name
	}
	if _, err := fmt.Fprintln(file, row); err != nil {
		return err
	}
	began := time.Now()
	return p.every(time.Second, func(int) error {
		page, err := call(p.ctx, http.MethodGet, s.survivorAddr+"/metrics", "", nil)
		if err != nil {
			return fmt.Errorf("%s: the process (%s) gave no metrics: %w", s.Name, s.survivor.Ending(), err)
		}
		taken := sample{at: time.Since(began)}
		row := fmt.Sprintf("%.0f", taken.at.Seconds())
		for i, g := range gauges {
			value, err := s.read(g, page)
			if err != nil {
				return fmt.Errorf("%s: reading %s: %w", s.Name, g.name, err)
			}
			taken.values[i] = value / g.unit
			row += fmt.Sprintf(",%.1f", taken.values[i])
		}
		s.samples = append(s.samples, taken)
		_, err = fmt.Fprintln(file, row)
		return err
	})
}

func (s *site) read(g gauge, page string) (total float64, err error) {
	if g.metric != "" {
		_, rest, _ := strings.Cut(page, "\n"+g.metric+" ")
		value, _, _ := strings.Cut(rest, "\n")
		return strconv.ParseFloat(value, 64)
	}
	paths, err := filepath.Glob(s.walFiles)
	if len(paths) == 0 && err == nil {
		err = os.ErrNotExist
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // a checkpoint may have just removed it
			total += float64(info.Size())
		}
	}
	return total, err
}
