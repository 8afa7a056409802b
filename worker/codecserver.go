package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/internal/temporal/codec"
)

// maxCodecRequest is several times the size of Temporal's largest message.
const maxCodecRequest = 16 << 20

type codecSettings struct {
	listen      string
	origins     []string
	behindProxy bool
}

func codecServerCommand() *cobra.Command {
	var s codecSettings
	command := &cobra.Command{
		Use: "codec-server", Short: "Let the Web UI and the temporal CLI read encrypted payloads", Args: cobra.NoArgs,
		Long: "Decrypts and encrypts payloads for Temporal's Web UI and CLI, with the keys in " +
			codec.KeysVariable + ".\n" +
			"It has no login: whoever can reach it can decrypt any payload that they hold.",
		RunE: func(command *cobra.Command, _ []string) error {
			keys, err := temporal.CodecFromEnv()
			if err == nil && !keys.Encrypts() {
				err = fmt.Errorf("%s is not set; give it the workers' keys", codec.KeysVariable)
			}
			if err := errors.Join(err, s.validateListen(), s.normalizeOrigins()); err != nil {
				return err
			}
			handler := http.MaxBytesHandler(converter.NewPayloadCodecHTTPHandler(keys), maxCodecRequest)
			server, err := serve(s.listen, allowOrigins(s.origins, handler), defaultLogger())
			if err != nil {
				return runtimeError{err}
			}
			<-command.Context().Done()
			return server.Close()
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8081", "the `ADDRESS` to serve at")
	flags.StringArrayVar(&s.origins, "ui-origin", nil,
		"let the Web UI at this `URL` call it from a browser; repeatable")
	flags.BoolVar(&s.behindProxy, "behind-proxy", false,
		"allow an address other than loopback, because a proxy in front of it authenticates callers")
	return command
}

func (s *codecSettings) validateListen() error {
	host, _, err := net.SplitHostPort(s.listen)
	if err != nil {
		return fmt.Errorf("--listen is %q; give HOST:PORT, such as 127.0.0.1:8081", s.listen)
	}
	if !s.behindProxy && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("--listen %s would let other machines decrypt payloads; use 127.0.0.1, "+
			"or put an authenticating proxy in front of it and add --behind-proxy", s.listen)
	}
	return nil
}

// normalizeOrigins validates each origin, and rewrites it in the form that a browser sends.
func (s *codecSettings) normalizeOrigins() error {
	for i, given := range s.origins {
		ui, err := url.Parse(given)
		if err != nil || ui.Scheme != "http" && ui.Scheme != "https" || ui.Host == "" ||
			strings.Contains(ui.Host, "*") {
			return fmt.Errorf("--ui-origin is %q; give one Web UI's URL, such as http://localhost:8233", given)
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[ui.Scheme]
		s.origins[i] = ui.Scheme + "://" + strings.TrimSuffix(strings.ToLower(ui.Host), usualPort)
	}
	return nil
}

// allowOrigins rejects browser requests from other origins. CORS headers alone would not stop a DNS rebinding attack.
func allowOrigins(origins []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		header := w.Header()
		header.Set("Vary", "Origin")
		if origin != "" {
			if !slices.Contains(origins, origin) {
				http.Error(w, "this origin is not among the codec server's --ui-origin", http.StatusForbidden)
				return
			}
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Allow-Credentials", "true")
			header.Set("Access-Control-Allow-Headers", "Content-Type, X-Namespace, Authorization, Authorization-Extras")
			header.Set("Access-Control-Allow-Private-Network", "true")
		}
		if r.Method != http.MethodOptions {
			next.ServeHTTP(w, r)
		}
	})
}
