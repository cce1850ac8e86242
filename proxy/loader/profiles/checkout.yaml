title: Checkout.com
sources:
  - https://www.checkout.com/docs/developer-resources/api/idempotency
  - https://checkout.com/docs/payments/manage-payments/retry-a-payment
  - https://www.checkout.com/docs/resources/codes/http-response-codes
  - https://www.checkout.com/docs/resources/codes/error-codes
  - https://www.checkout.com/docs/payments/manage-payments/retry-a-payment/automatic-downtime-retries
  - https://support.checkout.com/hc/en-us/articles/24570669653010
  - https://github.com/checkout/checkout-api-reference
  - https://github.com/checkout/checkout-sdk-python
  - https://docs.checkout.com/docs/authorize-a-payment
unverified:
  - The published spec dates from 2021, and the full lists of response and error codes come from copies of the
    docs.
  - Its support site says that a 429 now means only a rate limit, where its 2025 docs also use it for a
    duplicate in flight. A 429 that names a duplicate is an unknown outcome, and any other proves nothing
    about an earlier send.
  - Whether a 5xx can follow a charge is not stated. Its idempotency key is not kept, so the outcome is
    unknown, and it is resent only
    under a guard.
  - That a capture, refund, void or reversal with no amount happens once follows from its taking the whole amount.
  - The SDK sends a key on reversals, but the docs do not list them, so they count as not deduplicated.
  - The replies of payment sessions and transfers are not in that spec. A status that the profile does not
    know is `unmapped`.
  - How far the list of payments lags is not stated, so absence from it proves nothing.

# `host_prefix` is the merchant's subdomain.
environments:
  test:
    upstream: https://{host_prefix}.api.sandbox.checkout.com
    hosts:
      access: https://{host_prefix}.access.sandbox.checkout.com
      balances: https://balances.sandbox.checkout.com
      forward: https://forward.sandbox.checkout.com
      transfers: https://transfers.sandbox.checkout.com
  live:
    upstream: https://{host_prefix}.api.checkout.com
    hosts:
      access: https://{host_prefix}.access.checkout.com
      balances: https://balances.checkout.com
      forward: https://forward.checkout.com
      transfers: https://transfers.checkout.com
# A secret key stands for its account. OAuth tokens (JWTs) expire, so under them one entry is one account.
account: starts_with(request.headers.authorization, 'Bearer ey') && 'default' || `null`
reference: request.body.reference
amount: request.body.amount || request.body.source.amount
currency: request.body.currency
scope: request.body.source.type
psp_id: reply.body.id || reply.body.action_id
reply_formats: [json, empty]
request_id: reply.headers."cko-request-id"
retry: {attempt_timeout: 25s}
sdks:
  python: {contains: checkout-sdk-python/}
  # The Node SDK's 15 s holds with axios. Its default client in version 5 ignores it.
  node-axios: {header: Accept, contains: "application/json, text/plain, */*", timeout: 15s}
  node-5: {contains: checkout-sdk-node/5.}
  node: {contains: checkout-sdk-node/, timeout: 15s}
  java: {contains: checkout-sdk-java/}
  go: {contains: checkout-sdk-go/, timeout: 10s}
  php: {contains: checkout-sdk-php/}
  ruby: {contains: checkout-sdk-ruby/, timeout: 60s}
  dotnet: {contains: checkout-sdk-net/, timeout: 100s}
advice:
  mastercard_code: (source.scheme || 'Mastercard') != 'Visa' && processing.partner_merchant_advice_code
  network_code: processing.partner_response_code
  rules:
    update: {when: {body: {processing.recommendation_code: "01"}}, advice: update_details}
    later: {when: {body: {processing.recommendation_code: "02"}}, advice: retry_later}
    never: {when: {body: {processing.recommendation_code: "03"}}, advice: do_not_retry}
    account-closed: {when: {body: {response_code: "30046"}}, advice: do_not_retry}
errors:
  body: {request_id: "{call}", error_type: proxy_error, error_codes: ["{code}"], message: "{message}"}

# A key is kept only with a 2xx. After an error, a resend runs as a new payment.
x-key: &key {header: Cko-Idempotency-Key, retention: 24h, per_route: true, forgets_after_error: true}
# Another call did it. That is no failure to report, and no success of this call's either.
x-done-before: &done-before {outcome: AmbiguousTimeout, code: already_done, processed: false, retry: false}
x-server-error: &server-error {name: server-error, when: {status: 5xx}, outcome: InfrastructureError, code: psp_error}

rules:
  - &in-flight
    name: key-in-use
    when: {status: 409}
    outcome: AmbiguousTimeout
    code: in_progress
    retry_after: 30s  # As Checkout.com advises.
  - <<: *in-flight
    name: key-in-use-429
    when: {status: 429, body: {"error_codes[?contains(@, 'duplicate')]": "*"}}
  - name: token-used
    when: {status: 422, body: {error_codes: [token_used, token_in_use]}}
    <<: *done-before
  - name: processing-fault
    when: {status: 422, body: {error_codes: [processing_error, service_unavailable]}}
    outcome: InfrastructureError
    code: psp_error
    retry: false
  - name: over-quota
    when: {status: 422, body: {error_codes: api_calls_quota_exceeded}}
    outcome: RateLimited
    code: rate_limited
  - name: expired-card-422
    when: {status: 422, body: {error_codes: card_expired}}
    outcome: BusinessDecline
    code: expired_card
  - name: invalid-card-422
    when: {status: 422, body: {error_codes: [card_disabled, card_not_found, card_number_invalid]}}
    outcome: BusinessDecline
    code: invalid_card
  - name: limit-exceeded-422
    when:
      status: 422
      body:
        error_codes:
          [action_failure_limit_exceeded, amount_limit_exceeded, velocity_amount_limit_exceeded,
           velocity_count_limit_exceeded]
    outcome: BusinessDecline
    code: limit_exceeded
  - name: not-supported-422
    when:
      status: 422
      body:
        error_codes:
          [3ds_not_enabled_for_card, 3ds_not_supported, card_not_eligible_cross_border_money_transfer,
           card_not_eligible_cross_border_non_money_transfer, card_not_eligible_cross_border_online_gambling,
           card_not_eligible_domestic_money_transfer, card_not_eligible_domestic_non_money_transfer,
           card_not_eligible_domestic_online_gambling, payment_method_not_supported]
    outcome: BusinessDecline
    code: not_supported
  - name: authentication-required-422
    when: {status: 422, body: {error_codes: 3ds_payment_required}}
    outcome: BusinessDecline
    code: authentication_required
  - name: authorization-expired-422
    when: {status: 422, body: {error_codes: payment_expired}}
    outcome: BusinessDecline
    code: authorization_expired
  - name: issuer-unavailable-422
    when: {status: 422, body: {error_codes: issuer_network_unavailable}}
    outcome: BusinessDecline
    code: issuer_unavailable
  - name: card-declined-422
    when: {status: 422, body: {error_codes: [3ds_malfunction, card_authorization_failed]}}
    outcome: BusinessDecline
    code: card_declined
  - name: refund-declined-422
    when: {status: 422, body: {error_codes: refund_authorization_declined}}
    outcome: BusinessDecline
    code: refund_declined
  # The spec's validation error, with nothing but faults of fields. Any field's name can start one of these.
  - name: invalid-field
    when:
      status: [400, 422]
      body:
        error_type: request_invalid
        error_codes: "*"
        error_codes[?!contains(['invalid', 'required', 'configured'], split(@, '_')[-1])]: null
    outcome: PermanentError
    code: invalid_request
  - name: invalid-request
    when:
      status: [400, 422]
      body:
        error_codes:
          [3ds_version_not_supported, aft_processor_not_matched, amount_exceeds_balance,
           business_settings_missing, capture_value_greater_than_authorized,
           capture_value_greater_than_remaining_authorized, channel_url_missing,
           client_entity_cannot_onboard_subentities, customer_already_exists, customer_not_found,
           customer_plan_edit_failed, destination_bank_not_found, email_in_use,
           estimated_authorization_not_supported, instrument_already_has_customer,
           no_authorization_enabled_processors_available,
           principal_address_country_invalid_for_processing_scope, profile_mccs_invalid_for_processing_scope,
           recipient_bank_not_found, recurring_plan_exists, recurring_plan_not_exist,
           recurring_plan_removal_failed, refund_amount_exceeds_balance, server_api_not_allowed,
           source_id_unknown, token_expired, too_many_metadata_items]
    outcome: PermanentError
    code: invalid_request
  - {name: forbidden, when: {status: 403}, outcome: PermanentError, code: forbidden}
  - {name: not-found, when: {status: 404}, outcome: PermanentError, code: not_found}

x-result-rules: &results
  - *server-error
  - name: approved  # The later states are those in which a status query may find it.
    when:
      status: [200, 201]
      body:
        status: &approved
          [Authorized, Captured, Card Verified, Paid, Approved, Partially Captured, Partially Refunded,
           Refunded, Voided]
        approved: [true, null]
        response_code: ["10*", null]
        response_code == '10010': false
    outcome: Success
  - name: increment-approved  # The reply to an increment may have no status.
    when:
      status: 201
      body: {status: null, action_id: "*", approved: true, response_code: "10*", "response_code == '10010'": false}
    outcome: Success
  - name: partially-approved
    when: {status: 201, body: {"status || approved && 'Approved'": *approved, response_code: "10010"}}
    outcome: Pending
    code: partially_approved
  - name: redirect
    when: {status: [201, 202], body: {status: Pending, _links.redirect: "*"}}
    outcome: Pending
    code: action_required
  - name: action-required
    when: {status: [201, 202], body: {status: Action Required}}
    outcome: Pending
    code: action_required
  - name: processing  # A scheduled retry has `approved: false` and a decline's code, yet may still charge.
    when: {status: [201, 202], body: {status: [Pending, Requested, Retry Scheduled]}}
    outcome: Pending
    code: processing
  - name: not-final  # "Request in progress", "Completed partially" and "Transaction pending".
    when: {status: 201, body: {response_code: ["20009", "20032", "20118"]}}
    outcome: AmbiguousTimeout
    code: unclear_reply
    retry: false
  - name: insufficient-funds
    when: {status: 201, body: {status: Declined, response_code: ["20051", "50003", "50280"]}}
    outcome: BusinessDecline
    code: insufficient_funds
  - name: limit-exceeded
    when:
      status: 201
      body: {status: Declined, response_code: ["20061", "20065", "200P1", "200P9", "20121", "30021", "30022"]}
    outcome: BusinessDecline
    code: limit_exceeded
  - name: expired-card
    when: {status: 201, body: {status: Declined, response_code: ["20054", "30033"]}}
    outcome: BusinessDecline
    code: expired_card
  - name: invalid-card
    when:
      status: 201
      body:
        status: Declined
        response_code: ["20014", "20039", "20052", "20053", "20056", "20100", "20179", "30015", "30046"]
    outcome: BusinessDecline
    code: invalid_card
  - name: incorrect-cvc
    when: {status: 201, body: {status: Declined, response_code: ["20082", "20087", "200N7", "20124"]}}
    outcome: BusinessDecline
    code: incorrect_cvc
  - name: incorrect-pin
    when:
      status: 201
      body: {status: Declined, response_code: ["20038", "20055", "20075", "200O5", "30038"]}
    outcome: BusinessDecline
    code: incorrect_pin
  - name: lost-or-stolen
    when:
      status: 201
      body: {status: Declined, response_code: ["20004", "20067", "30004", "30007", "30041", "30043"]}
    outcome: BusinessDecline
    code: lost_or_stolen
  - name: authentication-required
    when: {status: 201, body: {status: Declined, response_code: ["20154", "44301"]}}
    outcome: BusinessDecline
    code: authentication_required
  - name: suspected-fraud
    when: {status: 201, body: {status: Declined, response_code: ["20059", "20063", "20183", "30034", "4*"]}}
    outcome: BusinessDecline
    code: suspected_fraud
  - name: not-permitted
    when:
      status: 201
      body:
        status: Declined
        response_code: ["20057", "20058", "2005C", "20062", "20078", "20093", "2009G", "20182", "30036"]
    outcome: BusinessDecline
    code: not_permitted
  - name: not-supported
    when:
      status: 201
      body: {status: Declined, response_code: ["20040", "200T3", "20103", "20106", "20150", "20156"]}
    outcome: BusinessDecline
    code: not_supported
  - name: authentication-failed
    when: {status: 201, body: {status: Declined, response_code: ["20151", "20152", "20155"]}}
    outcome: BusinessDecline
    code: authentication_failed
  - name: authorization-revoked
    when: {status: 201, body: {status: Declined, response_code: ["200R1", "200R3"]}}
    outcome: BusinessDecline
    code: authorization_revoked
  - name: issuer-unavailable
    when:
      status: 201
      body: {status: Declined, response_code: ["20068", "20090", "20091", "20092", "200A6"]}
    outcome: BusinessDecline
    code: issuer_unavailable
  - name: processing-error
    when:
      status: 201
      body: {status: Declined, response_code: ["20022", "20096", "200E3", "20153", "20159"]}
    outcome: BusinessDecline
    code: processing_error
  - name: duplicate-declined
    when: {status: 201, body: {status: Declined, response_code: "20094"}}
    outcome: BusinessDecline
    code: duplicate_declined
  - name: cancelled
    when: {status: 201, body: {status: Declined, response_code: "20017"}}
    outcome: BusinessDecline
    code: cancelled
  - name: declined
    when: {status: 201, body: {"status || action_id && approved == `false` && 'Declined'": Declined}}
    outcome: BusinessDecline
    code: card_declined
  - name: payment-cancelled
    when: {status: 201, body: {status: Canceled}}
    outcome: BusinessDecline
    code: cancelled
  - name: payment-expired
    when: {status: 201, body: {status: Expired}}
    outcome: BusinessDecline
    code: authorization_expired

# An action's result comes by webhook.
x-action-rules: &actions
  - *server-error
  - &accepted
    name: accepted
    when: {status: 202, body: {action_id: "*"}}
    outcome: Pending
    code: processing
  - &not-allowed
    name: not-allowed  # It has no body, and is also the answer once the action has been taken.
    when: {status: 403}
    <<: *done-before
    code: unclear_reply

x-action-query: &action-query
  request: GET /payments/{request.params.id}/actions
  created: processed_on
  absent: {status: 200, body: {"type(@)": array}}
  answers: [{status: 202, body: "{action_id: found.id, reference: found.reference}"}]

routes:
  pay:
    match: POST /payments
    payment: true
    guards: [{guard: once, when: {body: {source.type: token}}}]  # Checkout.com's card tokens are single use.
    idempotency: *key
    rules: *results
    status_query:
      request: GET /payments?reference={request.body.reference}&limit=100
      pick: data
      same: {reference: request.body.reference, amount: request.body.amount, currency: request.body.currency}
      created: requested_on
      by_reference: true
      absent: {status: 200, body: {"type(data)": array}}
      answers:
        - {when: {body: {status: Pending}}, status: 202}
        - {status: 201}
  capture:
    match: POST /payments/{id}/captures
    payment: true
    guards: &in-full [{guard: once, when: {body: {amount: null}}}]  # With no amount, it leaves nothing for a repeat.
    idempotency: *key
    rules: *actions
    status_query:
      <<: *action-query
      same: {type: "'Capture'", reference: request.body.reference, amount: request.body.amount}
      by_reference: true
  refund:
    match: POST /payments/{id}/refunds
    payment: true
    guards: *in-full
    idempotency: *key
    rules: *actions
    status_query:
      <<: *action-query
      same: {type: "'Refund'", reference: request.body.reference, amount: request.body.amount}
      by_reference: true
  cancel:
    match: POST /payments/{id}/voids
    payment: true
    guards: *in-full
    idempotency: *key
    rules: *actions
    status_query: {<<: *action-query, same: {type: "'Void'"}}
  cancel_retry:
    match: POST /payments/{id}/cancellations
    payment: true
    idempotency: *key
    rules: *actions
  increment:
    match: POST /payments/{id}/authorizations
    payment: true
    idempotency: *key
    rules: *results
  reverse:  # Checkout.com answers 204 if the payment has already been reversed.
    match: POST /payments/{id}/reversals
    payment: true
    guards: *in-full
    rules:
      - *accepted
      - {name: already-reversed, when: {status: 204}, <<: *done-before}
      - *not-allowed
    status_query:
      <<: *action-query
      same: {"contains(['Void', 'Refund'], type)": "`true`", reference: request.body.reference}
      by_reference: true
  # Checkout.com documents no key for the next two, and does not say what a repeat does.
  klarna:
    match:
      - POST /klarna/orders/{id}/captures
      - POST /klarna/orders/{id}/voids
      - POST /klarna-external/orders/{id}/captures
      - POST /klarna-external/orders/{id}/voids
    payment: true
    rules: *actions
  pay_session:
    match:
      - POST /payment-sessions/complete
      - POST /payment-sessions/{id}/submit
      - POST /payments/setups/{id}/confirm/{method}
    payment: true
    rules: *results
  transfer:
    match: POST /transfers
    upstream: transfers
    payment: true
    idempotency: *key
    rules:
      - *server-error
      - {name: transferred, when: {status: 201, body: {status: completed}}, outcome: Success}
      - name: transfer-pending
        when: {status: 201, body: {status: pending}}
        outcome: Pending
        code: processing
      - name: transfer-rejected
        when: {status: 201, body: {status: rejected}}
        outcome: BusinessDecline
        code: card_declined
  payment_context: {match: POST /payment-contexts, idempotency: *key, rules: [*server-error]}
  lookup: {match: [POST /payments/search, POST /metadata/card], safe: true}
  token: {match: POST /connect/token, upstream: access, safe: true}
  upload: {match: POST /files, record: false}
  transfers: {match: GET /transfers/**, upstream: transfers}
  balances: {match: [GET /balances/**, "GET /entities/{id}/currency-accounts/**"], upstream: balances}
  forward: {match: ["* /forward/**", "* /secrets/**"], upstream: forward}
