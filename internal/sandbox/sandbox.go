// Package sandbox runs a local Amazon EKS, with a Temporal server beside it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/sandbox/accounts"
	"github.com/eksflow/eksflow/internal/sandbox/authorize"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/controlplane"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/eks"
	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/network"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// Options configures a sandbox.
type Options struct {
	// Dir receives the env file, the journal and all state.
	Dir string
	// Tools holds bin/temporal, bin/moto_server and kubernetes-MINOR/bin.
	Tools    string
	Scenario scenario.Scenario
	// Progress receives a message when the sandbox is ready.
	Progress io.Writer
}

// LoadScenario reads a scenario file and checks all that can be checked without running it.
func LoadScenario(path string) (scenario.Scenario, error) {
	s, err := scenario.Load(path)
	if err != nil {
		return s, err
	}
	for i, cluster := range s.Clusters {
		if err := eks.CheckCluster(catalog.New(s), cluster); err != nil {
			return s, fmt.Errorf("%s: clusters[%d].%w", path, i, err)
		}
	}
	return s, nil
}

type sandbox struct {
	Options
	statePath string
	directory iam.Directory
	user      iam.Identity
	accounts  *accounts.Registry
	faults    *fault.Set
	eks       *eks.Service
	images    images.Store
	endpoint  string

	temporal, moto *server
	// closers release what start acquired. They run in reverse order.
	closers []func() error
}

// Run runs a sandbox until ctx ends or one of its servers does. It leaves no process behind.
func Run(ctx context.Context, options Options) (err error) {
	s := &sandbox{Options: options, faults: fault.NewSet(options.Scenario.Seed)}
	defer func() {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
	}()
	if err := s.start(ctx); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(s.Progress,
		"The sandbox is ready; Ctrl-C stops it. In another shell:\n  . %s\nAWS endpoint: %s\nTemporal Web UI: %s\n",
		shellQuote(filepath.Join(s.Dir, control.EnvFile)), s.endpoint, s.uiURL())
	select {
	case <-ctx.Done():
		return nil
	case <-s.temporal.Exited():
		return s.temporal.ExitError()
	case <-s.moto.Exited():
		return s.moto.ExitError()
	}
}

func (s *sandbox) onClose(closer func()) {
	s.closers = append(s.closers, func() error {
		closer()
		return nil
	})
}

func (s *sandbox) start(ctx context.Context) (err error) {
	if err := s.lockDir(); err != nil {
		return err
	}
	if s.user, err = s.directory.AddUser(iam.DefaultAccount, "sandbox"); err != nil {
		return err
	}
	host, err := s.startServers(ctx)
	if err != nil {
		return err
	}
	if err := s.serve(host); err != nil {
		return err
	}
	s.eks.SetBehavior("", s.Scenario.Behavior)
	for _, account := range s.Scenario.EmptyAccounts {
		s.accounts.AddEmpty(account)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, cluster := range s.Scenario.Clusters {
		group.Go(func() error {
			if err := s.eks.AddCluster(groupCtx, cluster); err != nil {
				return fmt.Errorf("cluster %s: %w", cluster.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, role := range s.Scenario.Roles {
		s.setRole(role)
	}
	for _, f := range s.Scenario.Faults {
		s.faults.Add(f)
	}
	return s.writeEnv()
}

func (s *sandbox) startServers(ctx context.Context) (host *controlplane.Host, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.temporal, err = s.startTemporal(ctx)
		return err
	})
	group.Go(func() (err error) {
		s.moto, err = s.startMoto(ctx)
		return err
	})
	group.Go(func() (err error) {
		host, err = controlplane.NewHost(ctx, s.statePath, s.Tools)
		return err
	})
	err = group.Wait()
	for _, started := range []*server{s.temporal, s.moto} {
		if started != nil {
			s.onClose(started.stop)
		}
	}
	if host != nil {
		host.ReuseAPIServers = s.Scenario.ReuseAPIServers
		s.onClose(host.Close)
	}
	return host, err
}

func openJournal[T any](s *sandbox, name string) (*journal.Writer[T], error) {
	writer, err := journal.Create[T](filepath.Join(s.Dir, name))
	if err == nil {
		s.closers = append(s.closers, writer.Close)
	}
	return writer, err
}

// serve opens the AWS endpoint, which also carries the control API.
func (s *sandbox) serve(host *controlplane.Host) error {
	calls, callsErr := openJournal[journal.Call](s, journal.CallsFile)
	kube, kubeErr := openJournal[journal.KubeRequest](s, journal.KubeFile)
	events, eventsErr := openJournal[journal.Event](s, journal.EventsFile)
	if err := errors.Join(callsErr, kubeErr, eventsErr); err != nil {
		return err
	}
	moto := awsapi.Moto{Addr: s.moto.ports[0].Addr()}
	versions := catalog.New(s.Scenario)
	templates := &ec2api.Templates{Moto: moto}
	s.accounts = &accounts.Registry{Moto: moto}
	targetRegistry := &targets.Registry{Moto: moto, Events: events, VPC: eks.VPCID, DefaultVPC: s.accounts.DefaultVPC}
	groups := &autoscaling.Service{
		Moto: moto, Targets: targetRegistry, Templates: templates, Faults: s.faults, Events: events,
	}
	existing := s.Scenario.AllExisting()
	roles := &iamapi.Service{Moto: moto, Accounts: s.accounts, Directory: &s.directory, Existing: existing.Roles}
	networks := &network.Service{Moto: moto, Accounts: s.accounts}
	s.eks = eks.New(eks.Config{
		Seed: s.Scenario.Seed, Catalog: versions, Host: host, Moto: moto, Templates: templates, AutoScaling: groups,
		Directory: &s.directory, DefaultCreator: s.user.ARN, Faults: s.faults, Events: events, Kube: kube,
		Subnets: existing.Subnets, Targets: targetRegistry, Images: &s.images,
		Accounts: s.accounts, Roles: roles, Networks: networks,
	})
	s.onClose(s.eks.Close)
	s.accounts.DefaultBehavior = s.eks.DefaultBehavior
	networks.ClusterInterfaces = s.eks.Interfaces
	networks.Next = ec2api.Service{
		Moto: moto, Templates: templates, FindSubnet: s.eks.FindSubnet, FindOwner: groups.FindOwner,
		OnTerminate: groups.MarkTerminated, Images: &s.images,
	}
	aws := &awsapi.Endpoint{
		Directory: &s.directory, Faults: s.faults, Journal: calls, Fallback: moto,
		Services: map[string]awsapi.Service{
			"eks": s.eks, "sts": awsapi.STS{Directory: &s.directory}, "autoscaling": groups,
			"ssm": images.SSM{Catalog: versions, Store: &s.images, Moto: moto},
			"iam": roles, "elasticloadbalancing": targetRegistry, "ec2": networks,
		},
	}
	authorize.Guard(aws, moto, roles)
	controlAPI := s.controlAPI()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	httpServer := &http.Server{
		ConnContext: fault.ContextWithConn, ReadHeaderTimeout: time.Minute,
		// Not a ServeMux, which would rewrite the paths that signatures cover.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, control.Prefix) {
				controlAPI.ServeHTTP(w, r)
			} else {
				aws.ServeHTTP(w, r)
			}
		}),
	}
	go func() { _ = httpServer.Serve(listener) }() // returns on Close
	s.closers = append(s.closers, httpServer.Close)
	s.endpoint = "http://" + listener.Addr().String()
	return nil
}
