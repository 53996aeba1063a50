//! The businesses that apps are written for. To add one, add an entry to [`DOMAINS`].
//!
//! Every noun takes `s` in the plural and becomes a variable, so it must be no keyword of Python or JavaScript.

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Domain {
    pub name: &'static str,
    pub tenant: &'static str,
    /// From the lowest rank to the highest.
    pub roles: [&'static str; 4],
    pub nouns: [Noun; 6],
    /// Shown on the `test` split alone.
    pub held_out: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Noun {
    pub name: &'static str,
    pub owner: &'static str,
    /// A field that only some readers see.
    pub secret: &'static str,
    pub child: &'static str,
    /// A verb that changes a row's status, and the status that it leaves.
    pub action: &'static str,
    pub outcome: &'static str,
}

const fn noun([name, owner, secret, child, action, outcome]: [&'static str; 6]) -> Noun {
    Noun { name, owner, secret, child, action, outcome }
}

pub(crate) const MEMBER: Noun = noun(["member", "", "", "", "", ""]);

pub(crate) static DOMAINS: [Domain; 14] = [
    Domain {
        name: "billing",
        tenant: "company",
        roles: ["clerk", "support", "accountant", "admin"],
        nouns: [
            noun(["invoice", "issuer", "margin", "line", "approve", "approved"]),
            noun(["quote", "author", "floor_price", "revision", "accept", "accepted"]),
            noun(["refund", "requester", "bank_account", "receipt", "settle", "settled"]),
            noun(["contract", "owner", "discount", "clause", "sign", "signed"]),
            noun(["expense", "claimant", "card_number", "attachment", "reimburse", "reimbursed"]),
            noun(["budget", "planner", "reserve", "allocation", "freeze", "frozen"]),
        ],
        held_out: false,
    },
    Domain {
        name: "healthcare",
        tenant: "clinic",
        roles: ["receptionist", "nurse", "physician", "director"],
        nouns: [
            noun(["chart", "author", "diagnosis", "observation", "countersign", "countersigned"]),
            noun(["referral", "referrer", "clinical_note", "letter", "accept", "accepted"]),
            noun(["prescription", "prescriber", "indication", "refill", "dispense", "dispensed"]),
            noun(["appointment", "organizer", "reason", "reminder", "confirm", "confirmed"]),
            noun(["sample", "collector", "finding", "measurement", "verify", "verified"]),
            noun(["roster", "planner", "pay_rate", "shift", "approve", "approved"]),
        ],
        held_out: false,
    },
    Domain {
        name: "helpdesk",
        tenant: "workspace",
        roles: ["customer", "agent", "supervisor", "admin"],
        nouns: [
            noun(["ticket", "reporter", "internal_note", "comment", "resolve", "resolved"]),
            noun(["article", "author", "review_note", "section", "feature", "featured"]),
            noun(["macro", "creator", "script", "step", "enable", "enabled"]),
            noun(["incident", "commander", "root_cause", "event", "escalate", "escalated"]),
            noun(["survey", "owner", "raw_score", "answer", "launch", "launched"]),
            noun(["transcript", "operator", "caller_number", "message", "redact", "redacted"]),
        ],
        held_out: false,
    },
    Domain {
        name: "education",
        tenant: "school",
        roles: ["student", "tutor", "teacher", "principal"],
        nouns: [
            noun(["course", "instructor", "staff_note", "lesson", "accredit", "accredited"]),
            noun(["essay", "author", "grade", "remark", "mark", "marked"]),
            noun(["exam", "setter", "answer_key", "question", "schedule", "scheduled"]),
            noun(["project", "lead", "assessment", "milestone", "approve", "approved"]),
            noun(["excursion", "organizer", "medical_note", "stop", "confirm", "confirmed"]),
            noun(["certificate", "holder", "serial", "endorsement", "revoke", "revoked"]),
        ],
        held_out: false,
    },
    Domain {
        name: "recruiting",
        tenant: "employer",
        roles: ["interviewer", "sourcer", "recruiter", "admin"],
        nouns: [
            noun(["candidate", "referrer", "salary", "note", "shortlist", "shortlisted"]),
            noun(["opening", "owner", "pay_band", "requirement", "fill", "filled"]),
            noun(["offer", "author", "equity", "term", "extend", "extended"]),
            noun(["scorecard", "reviewer", "verdict", "rating", "finalize", "finalized"]),
            noun(["interview", "host", "dial_in", "question", "cancel", "cancelled"]),
            noun(["campaign", "creator", "spend", "advert", "launch", "launched"]),
        ],
        held_out: false,
    },
    Domain {
        name: "logistics",
        tenant: "carrier",
        roles: ["driver", "packer", "dispatcher", "manager"],
        nouns: [
            noun(["shipment", "sender", "declared_value", "parcel", "dispatch", "dispatched"]),
            noun(["manifest", "preparer", "seal_code", "item", "seal", "sealed"]),
            noun(["vehicle", "keeper", "fuel_card", "inspection", "retire", "retired"]),
            noun(["trip", "planner", "gate_code", "stop", "complete", "completed"]),
            noun(["pickup", "requester", "contact_phone", "attempt", "confirm", "confirmed"]),
            noun(["tariff", "author", "cost_basis", "band", "approve", "approved"]),
        ],
        held_out: false,
    },
    Domain {
        name: "publishing",
        tenant: "newsroom",
        roles: ["contributor", "reporter", "editor", "publisher"],
        nouns: [
            noun(["article", "author", "source_name", "correction", "feature", "featured"]),
            noun(["photo", "photographer", "location", "crop", "license", "licensed"]),
            noun(["pitch_note", "proposer", "fee", "comment", "commission", "commissioned"]),
            noun(["newsletter", "curator", "open_rate", "section", "send", "sent"]),
            noun(["podcast", "producer", "sponsor_fee", "segment", "air", "aired"]),
            noun(["tip", "handler", "informant", "attachment", "verify", "verified"]),
        ],
        held_out: false,
    },
    Domain {
        name: "engineering",
        tenant: "team",
        roles: ["guest", "developer", "maintainer", "admin"],
        nouns: [
            noun(["pipeline", "creator", "deploy_target", "stage", "trigger", "triggered"]),
            noun(["release", "captain", "embargo_note", "artifact", "promote", "promoted"]),
            noun(["issue", "reporter", "security_note", "comment", "resolve", "resolved"]),
            noun(["snippet", "author", "origin", "revision", "pin", "pinned"]),
            noun(["dashboard", "owner", "data_source", "panel", "feature", "featured"]),
            noun(["runbook", "steward", "pager_number", "step", "certify", "certified"]),
        ],
        held_out: false,
    },
    Domain {
        name: "property",
        tenant: "agency",
        roles: ["resident", "caretaker", "agent", "broker"],
        nouns: [
            noun(["listing", "lister", "reserve_price", "photo", "advertise", "advertised"]),
            noun(["lease", "holder", "deposit_account", "clause", "renew", "renewed"]),
            noun(["viewing", "host", "door_code", "visitor", "confirm", "confirmed"]),
            noun(["repair", "reporter", "cost", "visit", "complete", "completed"]),
            noun(["valuation", "assessor", "estimate", "comparable", "certify", "certified"]),
            noun(["bid", "bidder", "ceiling", "condition", "accept", "accepted"]),
        ],
        held_out: false,
    },
    Domain {
        name: "retail",
        tenant: "shop",
        roles: ["cashier", "stocker", "buyer", "manager"],
        nouns: [
            noun(["order", "seller", "card_digits", "line", "ship", "shipped"]),
            noun(["product", "curator", "unit_cost", "variant", "discontinue", "discontinued"]),
            noun(["coupon", "creator", "code", "redemption", "activate", "activated"]),
            noun(["supplier", "contact", "rebate", "shipment", "vet", "vetted"]),
            noun(["stocktake", "counter", "shrinkage", "shelf_count", "reconcile", "reconciled"]),
            noun(["promotion", "planner", "forecast", "banner", "launch", "launched"]),
        ],
        held_out: false,
    },
    Domain {
        name: "events",
        tenant: "venue",
        roles: ["volunteer", "usher", "coordinator", "director"],
        nouns: [
            noun(["booking", "booker", "deposit", "guest", "confirm", "confirmed"]),
            noun(["talk", "speaker", "honorarium", "slide", "schedule", "scheduled"]),
            noun(["sponsor", "liaison", "pledge", "perk", "announce", "announced"]),
            noun(["booth", "exhibitor", "rent", "fixture", "assign", "assigned"]),
            noun(["menu", "caterer", "unit_cost", "course", "approve", "approved"]),
            noun(["badge", "holder", "door_pin", "scan", "void", "voided"]),
        ],
        held_out: false,
    },
    Domain {
        name: "legal",
        tenant: "firm",
        roles: ["intern", "paralegal", "associate", "partner"],
        nouns: [
            noun(["matter", "counsel", "strategy", "deadline", "settle", "settled"]),
            noun(["brief", "drafter", "privileged_note", "citation", "file", "filed"]),
            noun(["exhibit", "custodian", "provenance", "annotation", "admit", "admitted"]),
            noun(["deposition", "examiner", "witness_address", "excerpt", "certify", "certified"]),
            noun(["retainer", "originator", "hourly_rate", "payment", "renew", "renewed"]),
            noun(["timesheet", "timekeeper", "write_off", "activity_line", "bill", "billed"]),
        ],
        held_out: true,
    },
    Domain {
        name: "research",
        tenant: "lab",
        roles: ["visitor", "technician", "scientist", "head"],
        nouns: [
            noun(["experiment", "investigator", "blinding_code", "trial", "conclude", "concluded"]),
            noun(["dataset", "curator", "subject_key", "column", "validate", "validated"]),
            noun(["protocol", "author", "hazard_note", "step", "ratify", "ratified"]),
            noun(["proposal", "applicant", "overhead", "aim", "fund", "funded"]),
            noun(["specimen", "collector", "donor_code", "aliquot", "discard", "discarded"]),
            noun(["instrument", "custodian", "service_code", "reading", "calibrate", "calibrated"]),
        ],
        held_out: true,
    },
    Domain {
        name: "insurance",
        tenant: "insurer",
        roles: ["trainee", "adjuster", "underwriter", "executive"],
        nouns: [
            noun(["claim", "handler", "fraud_score", "document", "settle", "settled"]),
            noun(["binder", "writer", "commission", "rider", "bind", "bound"]),
            noun(["appraisal", "appraiser", "salvage_value", "photo", "certify", "certified"]),
            noun(["payout", "requester", "bank_account", "instalment", "authorize", "authorized"]),
            noun(["appeal", "advocate", "legal_opinion", "statement", "uphold", "upheld"]),
            noun(["renewal", "broker", "loss_ratio", "notice", "confirm", "confirmed"]),
        ],
        held_out: true,
    },
];
