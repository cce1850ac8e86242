# Run these with `psp-proxy test`. The expected outcomes are model-labelled.
began: 2027-01-15T08:00:00Z  # 1800000000 in Unix time.
calls:
  - request: POST /payments
    route: pay
    cases:
      - reply: {status: 201, body: {id: pay_1, status: Card Verified, approved: true, response_code: "10100"}}
        expect: {outcome: Success}
      - reply: {status: 201, body: {id: pay_1, status: Authorized, approved: true, response_code: "10010"}}
        expect: {outcome: Pending, code: partially_approved}
      - reply: {status: 201, body: {id: pay_1, status: Authorized, approved: false, response_code: "20005"}}
        expect: {outcome: AmbiguousTimeout, code: unmapped}
      - reply: {status: 201, body: {id: pay_1, status: Declined, approved: false, response_code: "200N7"}}
        expect: {outcome: BusinessDecline, code: incorrect_cvc}
      - reply: {status: 201, body: {id: pay_1, status: Declined, approved: false, response_code: "41301"}}
        expect: {outcome: BusinessDecline, code: suspected_fraud}
      - reply: {status: 201, body: {id: pay_1, status: Declined, approved: false, response_code: "29999"}}
        expect: {outcome: BusinessDecline, code: card_declined}
      - reply: {status: 201, body: {id: pay_1, status: Declined, approved: false, response_code: "20118"}}
        expect: {outcome: AmbiguousTimeout, code: unclear_reply}
      - reply: {status: 201, body: {id: pay_1, status: Retry Scheduled, approved: false, response_code: "20051"}}
        expect: {outcome: Pending, code: processing}
      - reply: {status: 202, body: {status: Pending, _links: {redirect: {href: "/"}}}}
        expect: {outcome: Pending, code: action_required}
      - reply: {status: 409}
        expect: {outcome: AmbiguousTimeout, code: in_progress}
      - reply: {status: 429, body: {error_type: request_invalid, error_codes: [duplicate_request]}}
        expect: {outcome: AmbiguousTimeout, code: in_progress}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [processing_channel_id_required]}}
        expect: {outcome: PermanentError, code: invalid_request}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [amount_invalid, token_used]}}
        expect: {outcome: AmbiguousTimeout, code: already_done}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [card_expired]}}
        expect: {outcome: BusinessDecline, code: expired_card}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [levitating]}}
        expect: {outcome: AmbiguousTimeout, code: unmapped}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [amount_invalid, levitating]}}
        expect: {outcome: AmbiguousTimeout, code: unmapped}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [metadata_levitating]}}
        expect: {outcome: AmbiguousTimeout, code: unmapped}
      - reply: {status: 422, body: {error_type: levitating, error_codes: [amount_invalid]}}
        expect: {outcome: AmbiguousTimeout, code: unmapped}

  - request: POST /payments/pay_1/refunds
    route: refund
    cases:
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [refund_authorization_declined]}}
        expect: {outcome: BusinessDecline, code: refund_declined}
      - reply: {status: 422, body: {error_type: request_invalid, error_codes: [refund_amount_exceeds_balance]}}
        expect: {outcome: PermanentError, code: invalid_request}

  - request: POST /klarna/orders/pay_1/captures
    route: klarna
    cases:
      - reply: {status: 202, body: {action_id: act_1}}
        expect: {outcome: Pending, code: processing}

  - request: POST /payments/pay_1/captures
    route: capture
    cases:
      - reply: {status: 202, body: {action_id: act_1}}
        expect: {outcome: Pending, code: processing}
      - reply: {status: 403}
        expect: {outcome: AmbiguousTimeout, code: unclear_reply}

  - request: GET /payments/pay_1
    route: other
    cases:
      - reply: {status: 200, body: {id: pay_1, status: Declined, approved: false, response_code: "20051"}}
        expect: {outcome: Success}

  - request: POST /payments
    body: {reference: order-1001, amount: 1000, currency: EUR}
    route: pay
    cases:
      - reply: lost
        expect: {query: "GET /payments?reference=order-1001&limit=100"}
      - reply: lost
        query_reply:
          body:
            total_count: 1
            data:
              - id: pay_1
                reference: order-1001
                amount: 1000
                currency: EUR
                status: Captured
                approved: true
                requested_on: "2027-01-15T08:00:01Z"
        expect: {answer: Success}
      - reply: lost
        query_reply:
          body:
            total_count: 1
            data:
              - id: pay_1
                reference: order-1001
                amount: 1000
                currency: EUR
                status: Declined
                approved: false
                requested_on: "2027-01-15T08:00:01Z"
        expect: {answer: {outcome: BusinessDecline, code: card_declined}}
      - reply: lost
        query_reply:
          body:
            total_count: 1
            data:
              - id: pay_1
                reference: order-1001
                amount: 1000
                currency: EUR
                status: Pending
                approved: true
                requested_on: "2027-01-15T08:00:01Z"
        expect: {answer: {outcome: Pending, code: processing}}
      - reply: lost
        query_reply:
          body:
            total_count: 1
            data:
              - id: pay_1
                reference: order-1001
                amount: 1000
                currency: EUR
                status: Captured
                approved: true
                requested_on: "2027-01-15T07:59:00Z"
        expect: {finding: inconclusive}
      - reply: lost
        query_reply:
          body:
            total_count: 1
            data:
              - id: pay_1
                reference: order-1001
                amount: 999
                currency: EUR
                status: Captured
                approved: true
                requested_on: "2027-01-15T08:00:01Z"
        expect: {finding: absent}
      - reply: lost
        query_reply: {body: {total_count: 0, data: []}}
        expect: {finding: absent}

  - request: POST /payments/pay_1/captures
    body: {reference: parcel-2, amount: 500}
    route: capture
    cases:
      - reply: lost
        expect: {query: GET /payments/pay_1/actions}
      - reply: lost
        query_reply:
          body:
            - {id: act_2, type: Authorization, reference: parcel-2, amount: 500, processed_on: "2027-01-15T08:00:01Z"}
            - {id: act_2, type: Capture, reference: parcel-1, amount: 500, processed_on: "2027-01-15T08:00:01Z"}
            - {id: act_2, type: Capture, reference: parcel-2, amount: 500, processed_on: "2027-01-15T07:59:00Z"}
            - {id: act_2, type: Capture, reference: parcel-2, amount: 500, processed_on: "2027-01-15T08:00:01Z"}
        expect: {answer: {outcome: Pending, code: processing}}
      - reply: lost
        query_reply:
          body:
            - {id: act_2, type: Authorization, reference: parcel-2, amount: 500, processed_on: "2027-01-15T08:00:01Z"}
            - {id: act_2, type: Capture, reference: parcel-1, amount: 500, processed_on: "2027-01-15T08:00:01Z"}
            - {id: act_2, type: Capture, reference: parcel-2, amount: 500, processed_on: "2027-01-15T07:59:00Z"}
        expect: {finding: inconclusive}

  - request: POST /payments/pay_1/authorizations
    cases:
      - reply: {status: 201, body: {action_id: act_1, approved: true, response_code: "10000"}}
        expect: {outcome: Success}
      - reply: {status: 201, body: {action_id: act_1, approved: true, response_code: "10010"}}
        expect: {outcome: Pending, code: partially_approved}
      - reply: {status: 201, body: {action_id: act_1, approved: false, response_code: "20005"}}
        expect: {outcome: BusinessDecline}

  - request: POST /payments/pay_1/reversals
    cases:
      - reply: {status: 204}
        expect: {outcome: AmbiguousTimeout, code: already_done}

  - request: POST /payments
    body: {source: {type: token, token: tok_1}, amount: 500, currency: EUR, reference: A-1}
    cases:
      - name: after a 5xx the key is gone, but a token pays once
        reply: {status: 502}
        resend_reply: {status: 422, body: {error_codes: [token_used]}}
        expect: {next: ask, answer: AmbiguousTimeout}
      - reply: {status: 502}
        resend_reply: {status: 503}
        expect: {next: send}

  - request: POST /payments
    body: {source: {type: id, id: src_1}, amount: 500, currency: EUR, reference: A-1}
    cases:
      - reply: {status: 502}
        expect: {next: ask}
      - reply: {status: 422, body: {error_codes: [processing_error]}}
        expect: {next: ask}
---
# Advice on a decline.
calls:
  - request: POST /payments
    cases:
      - name: new details
        reply:
          status: 201
          body: {status: Declined, response_code: "20005", processing: {recommendation_code: "01"}}
        expect: {outcome: BusinessDecline, advice: update_details, advice_after: null}
      - name: later, with Mastercard's wait
        reply:
          status: 201
          body: {status: Declined, response_code: "20005", processing: {recommendation_code: "02", partner_merchant_advice_code: "24"}}
        expect: {outcome: BusinessDecline, advice: retry_later, advice_after: 3600}
      - name: never
        reply:
          status: 201
          body: {status: Declined, response_code: "20005", processing: {recommendation_code: "03"}}
        expect: {outcome: BusinessDecline, advice: do_not_retry, advice_after: null}
      - name: a closed account
        reply:
          status: 201
          body: {status: Declined, response_code: "30046", processing: {}}
        expect: {outcome: BusinessDecline, advice: do_not_retry, advice_after: null}
      - name: Visa asks for authentication
        reply:
          status: 201
          body: {status: Declined, response_code: "20005", processing: {partner_response_code: 1A}}
        expect: {outcome: BusinessDecline, advice: authenticate, advice_after: null}
