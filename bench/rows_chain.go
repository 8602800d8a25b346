package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

func chainRows() []row {
	return []row{{
		name: "chain/http", title: "HTTP submit, dispatcher, RabbitMQ, worker, completed",
		measure: measureChain, figures: faster(3, 6), seconds: 1.5,
		contenders: []contender{serve(6000), handChain(2500)},
	}}
}

// measureChain warms up on a tenth of the jobs, and times the rest from the first request to the
// last effect. The effects alone would flatter a contender whose workers fall behind its API.
func measureChain(ctx context.Context, t *trial) (sample, error) {
	if err := t.openQueue(); err != nil {
		return nil, err
	}
	if err := t.chooseAddress(); err != nil {
		return nil, err
	}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	client := api{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}, "http://" + t.Listen}
	defer client.CloseIdleConnections()
	if err := client.awaitReady(ctx); err != nil {
		return nil, err
	}
	warm, timed := t.credits[:t.Count/10], t.credits[t.Count/10:]
	if err := inBatches(ctx, warm, 1, callers, client.submit); err != nil {
		return nil, err
	}
	if err := t.awaitCount(ctx, `SELECT count(*) FROM effects`, len(warm)); err != nil {
		return nil, err
	}
	began := seconds(time.Now())
	if err := inBatches(ctx, timed, 1, callers, client.submit); err != nil {
		return nil, err
	}
	submitted := seconds(time.Now())
	client.CloseIdleConnections() // a server waits for unused connections as it stops
	effects, err := t.finish(ctx)
	if err != nil {
		return nil, err
	}
	last := slices.MaxFunc(effects, func(a, b effect) int { return cmp.Compare(a.at, b.at) })
	jobs := float64(len(timed))
	return sample{rate: jobs / (last.at - began), "submission rate": jobs / (submitted - began)}, nil
}

// api is a client of a contender's HTTP interface.
type api struct {
	*http.Client
	base string
}

func (a api) call(ctx context.Context, method, path, key string, body []byte, want int) error {
	request, err := http.NewRequestWithContext(ctx, method, a.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := a.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != want {
		err = fmt.Errorf("%s %s gave %s: %s", method, path, response.Status, reply)
	}
	return err
}

func (a api) awaitReady(ctx context.Context) error {
	for a.call(ctx, http.MethodGet, "/readyz", "", nil, http.StatusOK) != nil {
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (a api) submit(ctx context.Context, one []credit) error {
	body := fmt.Appendf(nil, `{"type":%q,"payload":%s}`, jobType, one[0].body())
	return a.call(ctx, http.MethodPost, "/api/v1/jobs", one[0].Key, body, http.StatusAccepted)
}
