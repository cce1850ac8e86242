title: Paystack
sources:
  - https://github.com/PaystackOSS/openapi/blob/main/dist/paystack.yaml
  - https://github.com/PaystackOSS/doc-code-snippets
  - https://docs-v2.paystack.com/api/errors/transaction
  - https://docs-v2.paystack.com/api/errors/transfer
unverified:
  - Whether the check on a reference sees a first request that is still in flight. The spec calls a reference unique,
    and a transfer's reference its idempotency key.
  - The codes for a repeated transfer and a repeated refund come from third-party code, so the wording is matched too.
  - The statuses `ongoing`, `processing`, `queued` and `reversed` come from third-party code.
  - A decline has no code, so its reason is read from `gateway_response`. An unlisted one is still a decline.

upstream: https://api.paystack.co  # The secret key picks test or live.
reference: request.body.reference || request.body.transaction
amount: request.body.amount
currency: request.body.currency
scope: >-
  (keys(request.body)[?contains(['bank', 'bank_transfer', 'eft', 'mobile_money', 'qr', 'ussd'], @)])[0]
psp_id: reply.body.data.transfer_code || reply.body.data.id || reply.body.data.reference
reply_formats: [json]
stable_keys: true  # The SDK makes no keys, so any key is the app's own.
retry: {attempt_timeout: 60s}
sdks:
  node: {contains: "@paystack/paystack-sdk"}
errors:
  body: {status: false, message: "{message}", type: proxy_error, code: "{code}", data: {psp_result: "{result}", psp_call: "{call}"}}

x-refused: &refused [200, 400, 404, 422]
# Another call did it. That is no failure to report, and no success of this call's either.
x-done-before: &done-before {outcome: AmbiguousTimeout, code: already_done, processed: false, retry: false}
x-already: &already
  name: already-done
  when:
    status: *refused
    body: {status: false, "contains(message, 'already') || contains(message, 'fully reversed')": true}
  <<: *done-before

rules:
  - name: duplicate-reference
    when: {status: *refused, body: {status: false, code: [duplicate_reference, duplicate_transfer_reference]}}
    <<: *done-before
    code: possible_duplicate
  - name: duplicate  # Not every error has a code.
    when: {status: *refused, body: {status: false, message: [Duplicate*, duplicate*]}}
    <<: *done-before
    code: possible_duplicate
  # The balance is the merchant's. Nothing is made, so the same reference can be sent again after a top-up.
  - name: balance-too-low
    when: {status: *refused, body: {status: false, code: insufficient_balance}}
    outcome: PermanentError
    code: invalid_state
  - name: preauthorization-declined
    when: {status: 400, body: {message: Preauthorization unsuccessful}}
    outcome: BusinessDecline
    code: card_declined
  - {name: forbidden, when: {status: 403, body: {status: false}}, outcome: PermanentError, code: forbidden}
  # An error of the processor or of Paystack itself may have followed a charge, so it is left unmapped.
  - name: invalid-request
    when: {status: [400, 404, 422], body: {status: false, type: [validation_error, null], data.status: null}}
    outcome: PermanentError
    code: invalid_request
  # This keeps a failure inside a 200 from passing as a success, on any route.
  - {name: other-failure, when: {status: 2xx, body: {status: false}}, outcome: AmbiguousTimeout, code: unmapped, retry: false}

# The outer `status` says that the call was understood. The payment's own is in `data`.
x-charge-rules: &charge-rules
  - *already
  - {name: paid, when: {status: 200, body: {data.status: [success, authorized]}}, outcome: Success}
  - name: action-required
    when:
      status: 200
      body: {"data.paused && 'paused' || data.status": [ongoing, open_url, paused, pay_offline, pending_bank_transfer, send_*]}
    outcome: Pending
    code: action_required
  - name: processing
    when: {status: 200, body: {data.status: [pending, processing, queued]}}
    outcome: Pending
    code: processing
  - name: insufficient-funds
    when: {status: [200, 400], body: {data.status: failed, data.gateway_response || data.message: Insufficient Funds}}
    outcome: BusinessDecline
    code: insufficient_funds
  - name: declined
    when: {status: [200, 400], body: {data.status: failed}}
    outcome: BusinessDecline
    code: card_declined

x-found: &found
  pick: data
  answers: [{body: "{status: `true`, message: reply.body.message, data: found}"}]
# Where the payer bears the fees, `amount` includes them.
x-verify: &verify
  <<: *found
  request: GET /transaction/verify/{request.body.reference}
  same: {reference: request.body.reference, requested_amount || amount: request.body.amount}
  created: created_at || createdAt

# Paystack takes no idempotency key, but refuses a reference that it has seen. A request without one has no guard.
x-by-reference: &by-reference
  payment: true
  key: request.body.reference
  unique_key: true
  guards: [{when: {body: {"!!reference": true}}, guard: once}]

routes:
  pay:
    <<: *by-reference
    match: [POST /charge, POST /transaction/charge_authorization, POST /transaction/partial_debit]
    rules: *charge-rules
    status_query: *verify
  preauthorize:
    <<: *by-reference
    match: POST /preauthorization/reserve_authorization
    rules: *charge-rules
    status_query: {<<: *verify, request: "GET /preauthorization/{request.body.reference}"}
  checkout:  # No status query gives back the checkout's address.
    <<: *by-reference
    match: [POST /transaction/initialize, POST /preauthorization/initialize]
    rules:
      - *already
      - name: checkout-ready
        when: {status: 200, body: {data.authorization_url: "*"}}
        outcome: Pending
        code: action_required
  submit:  # The reference names the charge, not this step of it, and Paystack does not say what a repeat does.
    match: POST /charge/{step}
    payment: true
    rules: *charge-rules
    status_query:
      <<: *found
      request: GET /transaction/verify/{request.body.reference}
      same: {reference: request.body.reference, "contains(['success', 'failed'], status)": "`true`"}
  # Paystack does not say what a repeat of the next two does, so they have no guard.
  capture:
    match: POST /preauthorization/capture
    payment: true
    rules:
      - *already
      - {name: captured, when: {status: 200, body: {data.status: [success, captured]}}, outcome: Success}
      - {name: capture-failed, when: {status: [200, 400], body: {data.status: failed}}, outcome: BusinessDecline, code: card_declined}
    status_query:
      <<: *found
      request: GET /preauthorization/{request.body.reference}
      same: {reference: request.body.reference, status: "'captured'"}
      answers: [{body: "{status: `true`, message: reply.body.message, data: merge(found, {status: 'success'})}"}]
  cancel:
    match: POST /preauthorization/release
    payment: true
    rules:
      - *already
      - {name: released, when: {status: 200, body: {data.status: released}}, outcome: Success}
    status_query:
      <<: *found
      request: GET /preauthorization/{request.body.reference}
      same: {reference: request.body.reference, status: "'released'"}
  refund:  # A refund has no reference of its own, and a partial one can be repeated.
    match: [POST /refund, "POST /refund/retry_with_customer_details/{id}"]
    payment: true
    duplicate_window: 1m
    rules:
      - *already
      - {name: refunded, when: {status: 200, body: {data.status: processed}}, outcome: Success}
      - name: refund-pending
        when: {status: 200, body: {data.status: [pending, processing]}}
        outcome: Pending
        code: processing
      - name: refund-needs-details
        when: {status: 200, body: {data.status: needs-attention}}
        outcome: Pending
        code: action_required
      - {name: refund-failed, when: {status: 200, body: {data.status: failed}}, outcome: BusinessDecline, code: refund_declined}
    status_query:
      <<: *found
      request: GET /refund?perPage=100
      same: {transaction_reference: request.body.transaction, amount: request.body.amount}
      created: createdAt
  transfer:
    <<: *by-reference
    match: POST /transfer
    rules: &transfer-rules
      - *already
      - {name: sent, when: {status: 200, body: {data.status: success}}, outcome: Success}
      - {name: needs-otp, when: {status: 200, body: {data.status: otp}}, outcome: Pending, code: action_required}
      - name: sending
        when: {status: 200, body: {data.status: [pending, processing, queued, received]}}
        outcome: Pending
        code: processing
      - name: not-sent
        when: {status: 200, body: {data.status: [abandoned, blocked, failed, rejected, reversed]}}
        outcome: BusinessDecline
        code: card_declined
    status_query: {<<: *verify, request: "GET /transfer/verify/{request.body.reference}"}
  # The next three have no single reference, and so no guard.
  finalize_transfer:
    match: POST /transfer/finalize_transfer
    payment: true
    rules: *transfer-rules
  batch:  # Each item has a result of its own.
    match:
      - POST /bulkcharge
      - POST /transfer/bulk
      - PUT /customer/{id}/directdebit-activation-charge
      - PUT /directdebit/activation-charge
    payment: true
    rules:
      - *already
      - {name: queued, when: {status: 200, body: {status: true}}, outcome: Pending, code: processing}
  subscribe:
    match: POST /subscription
    payment: true
    rules:
      - *already
      - {name: subscribed, when: {status: 200, body: {data.status: [active, complete, non-renewing]}}, outcome: Success}
  lookup: {match: POST /bank/validate, safe: true}
