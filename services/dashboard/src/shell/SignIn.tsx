import { useMutation } from "@tanstack/react-query";
import { signInWithToken } from "../api/signIn";
import logo from "../logo.svg";
import { Button } from "../ui/Button";
import { Field, Input } from "../ui/Form";
import { Problem } from "../ui/States";
import style from "./SignIn.module.css";

export function SignIn({ linkError }: { linkError: Error | null }) {
  const signIn = useMutation({ mutationFn: signInWithToken });
  return (
    <main className={style.signIn}>
      <img src={logo} alt="" width={40} height={40} />
      <h1>Sign in to Terret</h1>
      <p className="muted">
        Run <code>terret open</code> in a terminal, or paste your token.
      </p>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate(String(new FormData(event.currentTarget).get("token")).trim());
        }}
      >
        <Field
          label="Token"
          hint={
            <>
              <code>terret token</code> prints it.
            </>
          }
        >
          <Input name="token" type="password" autoComplete="current-password" required />
        </Field>
        <Button type="submit" look="primary" busy={signIn.isPending}>
          Sign in
        </Button>
        <Problem error={signIn.isIdle ? linkError : signIn.error} />
      </form>
    </main>
  );
}
