from narya import operations
from narya.client.methods.common import Method


class SignInMethods:
    start_sign_in = Method(operations.StartSignIn)
    sign_in = Method(operations.GetSignIn)
    finish_sign_in = Method(operations.FinishSignIn)
    sign_out = Method(operations.SignOut)
