package access

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
)

// Webhook answers an API server's token reviews with login, and its access reviews from the table.
func (t *Table) Webhook(login func(ctx context.Context, token string) (authnv1.UserInfo, error)) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /authenticate", answer(func(ctx context.Context, review *authnv1.TokenReview) {
		token, _, _ := strings.Cut(review.Spec.Token, "#") // the public endpoint adds a suffix
		user, err := login(ctx, token)
		if err != nil {
			review.Status.Error = err.Error()
			return
		}
		review.Status = authnv1.TokenReviewStatus{Authenticated: true, User: user}
	}))
	mux.Handle("POST /authorize", answer(func(_ context.Context, review *authzv1.SubjectAccessReview) {
		review.Status.Allowed = t.Allows(review.Spec)
	}))
	return mux
}

func answer[Review any](decide func(context.Context, *Review)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		decide(r.Context(), &review)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(&review) // the API server asks again if this is lost
	}
}
