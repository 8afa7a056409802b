// Package temporal connects the starter and the worker to Temporal, with
// the settings that the temporal CLI uses.
package temporal

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"

	"github.com/eksflow/eksflow/internal/temporal/codec"
)

// Settings override the TEMPORAL_* variables and the temporal CLI's profile.
type Settings struct {
	Address   string
	Namespace string
	Profile   string
	TaskQueue string

	// Metrics, if set, receives the SDK's metrics.
	Metrics client.MetricsHandler

	// DataConverter decodes payloads that the client returns raw, such as memos. Dial sets it.
	DataConverter converter.DataConverter
}

// CodecFromEnv returns a codec with the keys in the environment. There is no flag, since other users
// can see a command line.
func CodecFromEnv() (*codec.Codec, error) { return codec.New(os.Getenv(codec.KeysVariable)) }

// AddFlags registers the flags that set s. taskQueue is the default task queue.
func (s *Settings) AddFlags(flags *pflag.FlagSet, taskQueue string) {
	flags.StringVar(&s.Address, "temporal-address", "",
		"Temporal's host:port (default: $TEMPORAL_ADDRESS, the profile's, or "+client.DefaultHostPort+")")
	flags.StringVar(&s.Namespace, "temporal-namespace", "",
		"Temporal namespace (default: $TEMPORAL_NAMESPACE, the profile's, or default)")
	flags.StringVar(&s.Profile, "temporal-profile", "",
		"profile in the temporal CLI's configuration file (default: $TEMPORAL_PROFILE)")
	flags.StringVar(&s.TaskQueue, "task-queue", cmp.Or(os.Getenv("EKSFLOW_TASK_QUEUE"), taskQueue),
		"Temporal task queue; also $EKSFLOW_TASK_QUEUE")
}

// Dial connects to Temporal, and stores the address and namespace that it used in s. Of its errors, only ErrNoServer
// is worth a retry.
func (s *Settings) Dial(ctx context.Context, logger *slog.Logger) (client.Client, error) {
	options, err := s.loadOptions()
	if err != nil {
		return nil, err
	}
	options.MetricsHandler = s.Metrics
	s.Address = cmp.Or(s.Address, options.HostPort, client.DefaultHostPort)
	s.Namespace = cmp.Or(s.Namespace, options.Namespace, client.DefaultNamespace)
	options.HostPort = s.Address
	options.Namespace = s.Namespace
	options.Logger = log.NewStructuredLogger(logger)

	keys, err := CodecFromEnv()
	if err != nil {
		return nil, err
	}
	options.DataConverter, options.FailureConverter = keys.Converters()
	s.DataConverter = options.DataConverter

	dialCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	c, err := client.DialContext(dialCtx, options)
	if err != nil {
		return nil, diagnose(ctx, s.Address, options.ConnectionOptions.TLS, err)
	}
	return c, nil
}

func (s *Settings) loadOptions() (client.Options, error) {
	profile, err := envconfig.LoadClientConfigProfile(
		envconfig.LoadClientConfigProfileOptions{ConfigFileProfile: s.Profile})
	if err != nil {
		return client.Options{}, fmt.Errorf("read the Temporal settings: %w", err)
	}
	options, err := profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
	if err != nil {
		return options,
			fmt.Errorf("read the Temporal settings: %w\n%s, and TEMPORAL_TLS_SERVER_CA_CERT_PATH, if set, "+
				"a PEM certificate", err, keyPairAdvice)
	}
	if config := options.ConnectionOptions.TLS; config != nil &&
		profile.TLS != nil && profile.TLS.ClientCertPath != "" {
		reloadClientCertificate(config, profile.TLS.ClientCertPath, profile.TLS.ClientKeyPath)
	}
	return options, nil
}
