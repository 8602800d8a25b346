package service

import (
	"testing"

	"github.com/onceward/onceward/internal/config"
)

func TestThePoolHas20ConnectionsUnlessTheURLSaysOtherwise(t *testing.T) {
	for source, want := range map[string]int32{"postgres://localhost/d": 20, "postgres://localhost/d?pool_max_conns=3": 3} {
		if settings, err := poolConfig(config.Database{Source: source}); err != nil || settings.MaxConns != want {
			t.Errorf("%s gave %+v, %v", source, settings, err)
		}
	}
}
