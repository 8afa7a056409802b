package controlplane

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// maxIdlePlanes bounds the memory that idle API servers use.
	maxIdlePlanes = 6
	// minIdleTime lets an API server notice that its data was reset. It reloads admission policies once a second.
	minIdleTime = 1500 * time.Millisecond
)

// lateKeys are those that an API server may write just after it turns ready.
var lateKeys = []string{
	"/namespaces/default", "/namespaces/kube-system", "/namespaces/kube-public", "/namespaces/kube-node-lease",
	"/services/specs/default/kubernetes",
}

// idlePlane is a plane whose API server still runs, with the data that it had when it first turned ready.
type idlePlane struct {
	*Plane
	since time.Time
}

// TakeIdlePlane returns a recycled plane that can run that version, or nil. As with NewPlane, call Run next.
func (h *Host) TakeIdlePlane(version string, webhook http.Handler) *Plane {
	programs := h.programsFor(version)
	h.idleMu.Lock()
	defer h.idleMu.Unlock()
	i := slices.IndexFunc(h.idle, func(p idlePlane) bool {
		return p.programs == programs && time.Since(p.since) >= minIdleTime
	})
	if i < 0 {
		return nil
	}
	p := h.idle[i].Plane
	h.idle = slices.Delete(h.idle, i, i+1)
	p.webhook.Store(&webhook)
	return p
}

// Recycle resets the plane's data and keeps its API server for TakeIdlePlane, since starting one takes seconds of CPU.
// It closes the plane instead if the host does not reuse API servers, or if the plane has changed version. The next
// cluster has the same address and credentials, so no client of this one may still be running.
func (p *Plane) Recycle() {
	if !p.reset() {
		p.Close()
		return
	}
	h := p.host
	h.idleMu.Lock()
	defer h.idleMu.Unlock()
	h.idle = append(h.idle, idlePlane{p, time.Now()})
	if len(h.idle) > maxIdlePlanes {
		h.idle[0].Close()
		h.idle = h.idle[1:]
	}
}

// reset stops all but the API server and restores its initial data. It reports whether the plane can be reused.
func (p *Plane) reset() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.initialData == nil || !p.ready.Swap(false) {
		return false
	}
	p.stopLoggingExits()
	for _, process := range p.processes[1:] {
		process.Kill()
	}
	p.processes = p.processes[:1]
	closeServers(p.admissionServers)
	p.admissionServers = nil

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	p.isRecycled = p.restoreInitialData(ctx) == nil && p.checkReady(ctx) == nil
	return p.isRecycled
}

// saveInitialData copies what a new API server has written to etcd.
func (p *Plane) saveInitialData(ctx context.Context) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			data, err := p.readData(ctx)
			if err != nil || slices.ContainsFunc(lateKeys, func(key string) bool { return data["/"+p.id+key] == nil }) {
				return false, err
			}
			p.initialData = data
			return true, nil
		})
}

// restoreInitialData writes to etcd directly. The API server has no watch cache, and sees each write as a change.
func (p *Plane) restoreInitialData(ctx context.Context) error {
	etcd := p.host.etcd.Server
	current, err := p.readData(ctx)
	for key := range current {
		if p.initialData[key] == nil {
			_, deleteErr := etcd.DeleteRange(ctx, &etcdserverpb.DeleteRangeRequest{Key: []byte(key)})
			err = errors.Join(err, deleteErr)
		}
	}
	for key, value := range p.initialData {
		if !bytes.Equal(current[key], value) {
			_, putErr := etcd.Put(ctx, &etcdserverpb.PutRequest{Key: []byte(key), Value: value})
			err = errors.Join(err, putErr)
		}
	}
	return err
}

// readData returns the plane's keys and values in etcd.
func (p *Plane) readData(ctx context.Context) (map[string][]byte, error) {
	// "0" sorts right after "/".
	all := &etcdserverpb.RangeRequest{Key: []byte("/" + p.id + "/"), RangeEnd: []byte("/" + p.id + "0")}
	found, err := p.host.etcd.Server.Range(ctx, all)
	if err != nil {
		return nil, err
	}
	data := make(map[string][]byte, len(found.Kvs))
	for _, pair := range found.Kvs {
		data[string(pair.Key)] = pair.Value
	}
	return data, nil
}
