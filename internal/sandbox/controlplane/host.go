// Package controlplane runs real Kubernetes control planes on one embedded etcd.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"golang.org/x/sync/semaphore"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
)

// newestPackaged is the newest Kubernetes minor that scripts/tools.sh can install.
const newestPackaged = 34

// Host is what all control planes of a sandbox share.
type Host struct {
	// ReuseAPIServers enables Plane.Recycle. Set it before the first plane runs.
	ReuseAPIServers bool

	dir, tools string
	// socketDir is a folder with a short path, because a Unix socket's path is limited to about 100 bytes.
	socketDir string
	etcd      *embed.Etcd
	// startLimit limits concurrent API server starts. Too many starve each other until their start-up hooks time out.
	startLimit *semaphore.Weighted

	idleMu sync.Mutex
	// idle has the recycled planes, oldest first.
	idle []idlePlane
}

// NewHost starts etcd in dir. Programs come from tools/kubernetes-MINOR/bin.
func NewHost(ctx context.Context, dir, tools string) (*Host, error) {
	h := &Host{dir: dir, tools: tools, socketDir: dir, startLimit: semaphore.NewWeighted(int64(runtime.NumCPU() + 1))}
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenClientUrls = anyPort
	config.AdvertiseClientUrls = anyPort
	config.ListenPeerUrls = anyPort
	config.AdvertisePeerUrls = anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.UnsafeNoFsync = true
	config.EnableGRPCGateway = false
	config.AutoCompactionMode = embed.CompactorModePeriodic
	config.AutoCompactionRetention = "10m"
	config.LogLevel = "error"
	config.LogOutputs = []string{filepath.Join(dir, "etcd.log")}
	var err error
	if h.etcd, err = embed.StartEtcd(config); err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-h.etcd.Server.ReadyNotify():
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Minute):
		err = errors.New("etcd is not ready after a minute")
	}
	if err == nil && len(dir) > 80 {
		h.socketDir, err = os.MkdirTemp("/tmp", "eksflow-")
	}
	if err != nil {
		h.etcd.Close()
		return nil, err
	}
	return h, nil
}

// Close stops the idle API servers and etcd. Close the control planes first.
func (h *Host) Close() {
	h.idleMu.Lock()
	defer h.idleMu.Unlock()
	for _, p := range h.idle {
		p.Close()
	}
	h.etcd.Close()
	if h.socketDir != h.dir {
		_ = os.RemoveAll(h.socketDir) // an empty temporary folder
	}
}

// CheckInstalled returns an error unless the programs that run or play a Kubernetes minor are installed.
func (h *Host) CheckInstalled(version string) error {
	if _, err := os.Stat(h.programPath(h.programsFor(version), "kube-apiserver")); err != nil {
		return fmt.Errorf("the sandbox has no programs for Kubernetes %s: %w", version, err)
	}
	return nil
}

// programsFor returns the minor whose programs run a cluster. A minor after newestPackaged that has no programs of its
// own is played by the newest that has.
func (h *Host) programsFor(version string) string {
	for catalog.Minor(version) > newestPackaged {
		if _, err := os.Stat(h.programPath(version, "kube-apiserver")); err == nil {
			break
		}
		version = catalog.AddMinors(version, -1)
	}
	return version
}

func (h *Host) programPath(version, name string) string {
	return filepath.Join(h.tools, "kubernetes-"+version, "bin", name)
}

// deleteKeys deletes one control plane's keys from etcd.
func (h *Host) deleteKeys(prefix string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	// "0" sorts right after "/". A failure only wastes space, since no prefix is used twice.
	_, _ = h.etcd.Server.DeleteRange(ctx,
		&etcdserverpb.DeleteRangeRequest{Key: []byte(prefix + "/"), RangeEnd: []byte(prefix + "0")})
}
