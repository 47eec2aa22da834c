/** Weakest first. */
export const ROLES = {
  viewer: "Reads what is shared with them.",
  member: "Starts runs, and decides their own approvals.",
  approver: "A member who also decides what team rules hold for a second person.",
  admin: "Manages users, providers, rules and settings.",
};

export type RoleName = keyof typeof ROLES;

export const ROLE_NAMES = Object.keys(ROLES) as RoleName[];
