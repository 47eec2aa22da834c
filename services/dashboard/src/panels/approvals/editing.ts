// What a person edits of a request, and how that goes back to the server.
import { visible } from "../../ui/format";
import type { Approval } from "./wording";

// The argument that is edited as plain text. Any other tool's are edited as JSON.
const TEXTS: Record<string, [field: string, label: string]> = {
  shell: ["command", "Command"],
  write_file: ["content", "File content"],
  edit_file: ["new", "New text"],
};

interface Editable {
  label: string;
  original: string;
  request: (edit: string) => { arguments: string } | { text: string };
}

/** It starts from another approver's edit, if there is one. */
export function editable({ proposal, intent, arguments: json, edited_arguments, edited_text }: Approval): Editable {
  if (proposal)
    return { label: proposal.file_name, original: edited_text || proposal.text, request: (text) => ({ text }) };
  const values: Record<string, unknown> = JSON.parse(edited_arguments || json || "{}");
  const [field, label] = TEXTS[intent?.tool ?? ""] ?? ["", ""];
  const value = values[field];
  // A text box would drop carriage returns, and hide what JSON spells out.
  if (typeof value === "string" && !value.includes("\r") && visible(value) === value) {
    const request = (edit: string) => ({ arguments: JSON.stringify({ ...values, [field]: edit }) });
    return { label, original: value, request };
  }
  const original = JSON.stringify(values, null, 2).replace(/[\u007f-\u009f\p{Cf}\u2028\u2029]/gu, escaped);
  return { label: "Arguments, as JSON", original, request: (edit) => ({ arguments: edit }) };
}

function escaped(character: string): string {
  return character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
