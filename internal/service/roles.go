package service

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config"
)

// Roles are the parts of the work that a process takes on.
type Roles struct{ API, Worker, Dispatcher bool }

// ParseRoles reads a list such as "api,worker". An empty one is every role.
func ParseRoles(list string) (roles Roles, err error) {
	if list == "" {
		return Roles{API: true, Worker: true, Dispatcher: true}, nil
	}
	byName := map[string]*bool{"api": &roles.API, "worker": &roles.Worker, "dispatcher": &roles.Dispatcher}
	for name := range strings.SplitSeq(list, ",") {
		role := byName[strings.TrimSpace(name)]
		if role == nil {
			return Roles{}, fmt.Errorf("unknown role %q: the roles are api, worker and dispatcher", name)
		}
		*role = true
	}
	return roles, nil
}

// ofApp gives the roles for App.Run, which is not to be called if there are none.
func (r Roles) ofApp() (roles []onceward.Role) {
	if r.Worker {
		roles = append(roles, onceward.Work)
	}
	if r.Dispatcher {
		roles = append(roles, onceward.Dispatch)
	}
	return roles
}

const nameABroker = "set the key broker, --broker or ONCEWARD_BROKER"

// checkBroker refuses work that needs a broker if there is none, and warns of work that will wait.
func (r Roles) checkBroker(cfg *config.Config, log *slog.Logger) error {
	switch {
	case len(cfg.Brokers) > 0:
		return nil
	case r.Dispatcher && !r.Worker:
		return errors.New("the dispatcher role needs a broker: " + nameABroker)
	case !r.Worker:
		return nil
	}
	for _, h := range cfg.Handlers {
		if len(h.Consume) > 0 {
			return h.Consume[0].At.Errorf("consuming a queue needs a broker: %s", nameABroker)
		}
		if len(h.Publish) > 0 {
			log.Warn("no broker is configured, so this handler's events wait in the outbox until a dispatcher with a broker runs", "handler", h.Name)
		}
	}
	return nil
}
