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

	"github.com/eksflow/eksflow/internal/codec"
	"github.com/eksflow/eksflow/internal/temporalconn"
)

// maxCodecRequest holds Temporal's largest message several times over.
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
		Long: "Decrypts and encrypts payloads for Temporal's Web UI and CLI, with the keys in " + codec.KeysVariable + ".\n" +
			"It has no login: whoever can reach it can decrypt any payload that they hold.",
		RunE: func(command *cobra.Command, _ []string) error {
			keys, err := temporalconn.Codec()
			if err == nil && !keys.Encrypts() {
				err = fmt.Errorf("%s is not set; give it the workers' keys", codec.KeysVariable)
			}
			if err = errors.Join(err, s.checkListen(), s.readOrigins()); err != nil {
				return err
			}
			handler := http.MaxBytesHandler(converter.NewPayloadCodecHTTPHandler(keys), maxCodecRequest)
			server, err := serve(s.listen, onlyFrom(s.origins, handler), defaultLogger())
			if err != nil {
				return failure{err}
			}
			<-command.Context().Done()
			return server.Close()
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8081", "the `ADDRESS` to serve at")
	flags.StringArrayVar(&s.origins, "ui-origin", nil, "let the Web UI at this `URL` call it from a browser; repeatable")
	flags.BoolVar(&s.behindProxy, "behind-proxy", false, "allow an address other than loopback, because a proxy before it checks who calls")
	return command
}

func (s *codecSettings) checkListen() error {
	host, _, err := net.SplitHostPort(s.listen)
	if err != nil {
		return fmt.Errorf("--listen is %q; give HOST:PORT, such as 127.0.0.1:8081", s.listen)
	}
	if !s.behindProxy && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("--listen %s would let other machines decrypt payloads; use 127.0.0.1, or put a proxy with a login before it and add --behind-proxy", s.listen)
	}
	return nil
}

// readOrigins puts each in the form that a browser sends.
func (s *codecSettings) readOrigins() error {
	for i, given := range s.origins {
		ui, err := url.Parse(given)
		if err != nil || ui.Scheme != "http" && ui.Scheme != "https" || ui.Host == "" || strings.Contains(ui.Host, "*") {
			return fmt.Errorf("--ui-origin is %q; give one Web UI's URL, such as http://localhost:8233", given)
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[ui.Scheme]
		s.origins[i] = ui.Scheme + "://" + strings.TrimSuffix(strings.ToLower(ui.Host), usualPort)
	}
	return nil
}

// onlyFrom turns other web pages away. CORS alone would still serve one whose name was rebound to this address.
func onlyFrom(origins []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin, header := r.Header.Get("Origin"), w.Header()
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
