package activities

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

const (
	proofFormat = 1
	proofKey    = "rollout.json"
)

// Proof is what a cluster remembers of a fleet's rollout of one version. Without it, a rerun would not know what has soaked.
type Proof struct {
	Format  int          `json:"format"`
	Version spec.Version `json:"version"`
	// Baseline is set only by the first release. BeginRollout drops it, once it is in the cluster's health record.
	Baseline *rolloutBaseline `json:"baseline,omitempty"`
	Soaked   spec.Duration    `json:"soaked,omitempty"`
	// UpgradedAt tells the upgrade that soaked from one that followed a rollback.
	UpgradedAt time.Time `json:"upgradedAt,omitzero"`
}

// storedProof is a Proof with the ConfigMap that holds it, or is to.
type storedProof struct {
	Proof
	client *kube.Client
	record *corev1.ConfigMap
}

func proofName(cluster string) string {
	return fmt.Sprintf("eksflow-rollout-%.5x", sha256.Sum256([]byte(cluster)))
}

func (s *storedProof) decode() (ok bool) {
	return json.Unmarshal([]byte(s.record.Data[proofKey]), &s.Proof) == nil && s.Format == proofFormat
}

// proof is empty, but for its version, if the cluster has none for that version.
func (t *attempt) proof(ctx context.Context, version spec.Version) (*storedProof, error) {
	client, err := t.Kube(ctx)
	if err != nil {
		return nil, err
	}
	name := proofName(t.Name)
	stored := &storedProof{client: client}
	stored.record, err = client.Typed().CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		stored.record = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	case err != nil:
		return nil, err
	case !stored.decode():
		return nil, problem.New(problem.Refused, "ConfigMap kube-system/%s is damaged, or from a later eksflow; use that release, or delete it", name)
	}
	if stored.Version != version {
		stored.Proof = Proof{Format: proofFormat, Version: version}
	}
	return stored, nil
}

func (s *storedProof) save(ctx context.Context) error {
	data, err := json.Marshal(s.Proof)
	if err != nil || s.record.Data[proofKey] == string(data) {
		return err
	}
	s.record.Data = map[string]string{proofKey: string(data)}
	configMaps := s.client.Typed().CoreV1().ConfigMaps(metav1.NamespaceSystem)
	if s.record.ResourceVersion == "" {
		_, err = configMaps.Create(ctx, s.record, metav1.CreateOptions{FieldManager: kube.FieldManager})
	} else {
		_, err = configMaps.Update(ctx, s.record, metav1.UpdateOptions{FieldManager: kube.FieldManager})
	}
	return err
}

func (t *attempt) upgradedAt(ctx context.Context) (time.Time, error) {
	past, err := t.Past(ctx, plan.State{})
	return past.UpgradedAt.UTC(), err
}

// ReadProof only reads.
func (a *Activities) ReadProof(ctx context.Context, call Call, version spec.Version) (Proof, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Proof, error) {
		stored, err := t.proof(ctx, version)
		if err != nil {
			return Proof{}, err
		}
		if stored.Soaked == 0 {
			return stored.Proof, nil
		}
		at, err := t.upgradedAt(ctx)
		if !at.Equal(stored.UpgradedAt) {
			stored.Soaked = 0
		}
		return stored.Proof, err
	})
}

// BeginRollout forgets any soak, since the cluster is about to change.
func (a *Activities) BeginRollout(ctx context.Context, call Call, version spec.Version) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		stored, err := t.proof(ctx, version)
		if err != nil {
			return err
		}
		stored.Baseline, stored.Soaked, stored.UpgradedAt = nil, 0, time.Time{}
		return stored.save(ctx)
	})
}

// RecordSoak says that the cluster was healthy after so long on the version.
func (a *Activities) RecordSoak(ctx context.Context, call Call, version spec.Version, soaked spec.Duration) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		stored, err := t.proof(ctx, version)
		if err != nil {
			return err
		}
		if stored.UpgradedAt, err = t.upgradedAt(ctx); err != nil {
			return err
		}
		stored.Soaked = soaked
		return stored.save(ctx)
	})
}

// rolloutBaseline says which workloads were healthy: those that existed, less a list.
type rolloutBaseline struct {
	// Newest is when the last of them was made, by the cluster's own clock.
	Newest time.Time `json:"newest"`
	// Unhealthy holds short digests of names.
	Unhealthy []string `json:"unhealthy,omitempty"`
}

// migrate gives a whole level to each workload all of whose controllers were healthy.
func (b *rolloutBaseline) migrate(now health.Snapshot) health.Baseline {
	levels := map[string]health.Level{}
	for _, w := range now.Workloads {
		healthy := len(w.Controllers) > 0
		for name, createdAt := range w.Controllers {
			sum := sha256.Sum256([]byte(name))
			healthy = healthy && !createdAt.After(b.Newest) && !slices.Contains(b.Unhealthy, base64.RawURLEncoding.EncodeToString(sum[:6]))
		}
		if healthy {
			levels[w.Name] = health.Level{Ready: w.Wanted, Wanted: w.Wanted}
		}
	}
	return health.Baseline{Levels: levels}
}
